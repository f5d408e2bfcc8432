// How a process gets a ledger from the tool, which then holds it, and how the two talk.
//
// The variable MP_HOLDER_VARIABLE is UID.FILTERS.NAME.KEY.PREFIX: the tool's user, how many seccomp
// filters it has, its abstract socket, the number that admits a process, and where it writes.
// A process connects, sends a greeting, and gets a plan or one byte, with two descriptors: the
// ledger, and the beacon. That is a page that it can only read, with a robust mutex that the tool
// holds. So the kernel shows there when the tool has gone, and asking takes no system call.
//
// A request: the process raises `asked` and the doorbell. The tool answers in `gathered` once it
// has read what it needs, and in `served` once that is written. A look is asked for in
// the same way, by counters of its own.
#pragma once

#include "ledger/layout.h"

#include <sys/socket.h>

#define MP_HOLDER_VARIABLE "MEMPROF_HOLDER"
#define MP_HOLDER_SOCKET "memprof-%lu"

struct mp_greeting {
  uint64_t key;
  uint32_t version;
  uint16_t is_for_parent; // From a helper, which has descriptors to spare.
  uint16_t wants_plan;
};

#define MP_GREETING_VERSION ((uint32_t)sizeof(struct mp_ledger_header) << 8 | MP_LEDGER_VERSION)

union mp_handover {
  struct cmsghdr header;
  struct {
    char header_room[sizeof(struct cmsghdr)];
    int descriptors[2];
  };
};
