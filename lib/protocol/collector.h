// The protocol between a profiled process and the *collector*: the server in `memprof run` or
// `memprof attach` that shares the process's ledger and writes its profile.
//
// Connecting. The environment variable MP_COLLECTOR_VARIABLE is UID.FILTERS.NAME.KEY.PREFIX: the
// collector's user, its number of seccomp filters, its abstract socket, a secret that admits a
// process, and the prefix of its files. A process connects and sends an mp_greeting. The reply has
// two descriptors: the ledger, and the read-only liveness page. If the process wants a detour plan,
// a second reply has the plan, or a single byte if there is none. An attached process gets the
// descriptors and the plan in one message.
//
// Requests go through the ledger's mp_requests. The process increments `asked`, and wakes the futex
// in the liveness page. The collector copies that number to `gathered` once it has read the ledger,
// and to `served` once it has written the file. RSS polls use `polls_asked` and `polls_taken` in
// the same way.
//
// A stopped collector must not stall the process. If the heartbeat stops during a request, the
// process stores the request's number in `abandoned` and continues. If no reply to its greeting
// arrives, the process sends one more byte and shuts down its reading side, so that the reply
// either has arrived or fails. It then fills the socket's backlog, so that later processes are
// refused at once until the collector runs again.
#pragma once

#include "ledger/layout.h"

#include <pthread.h>
#include <sys/socket.h>

#define MP_COLLECTOR_VARIABLE "MEMPROF_HOLDER"
#define MP_COLLECTOR_SOCKET "memprof-%lu"

enum { MP_COLLECTOR_BACKLOG = 1024, MP_HEARTBEAT_MILLISECONDS = 100 };

// A page by which every client sees whether the collector exists and is running.
struct mp_liveness_page {
  // A robust futex with the id of the collector's thread. The kernel clears the id if the collector
  // dies, so a client can check without a system call.
  uint32_t owner;
  // The wake-up futex, on which the collector's idle threads wait. A client can wake it but not
  // change it, so a wake-up can be lost, and the client repeats it while waiting.
  uint32_t wake_count;
  uint64_t heartbeat; // When the collector last ran, in milliseconds since 1970. Relaxed.
};

struct mp_greeting {
  uint64_t key;
  uint32_t version;
  uint16_t is_for_parent; // Sent by a helper process, because its parent has no descriptor left.
  uint16_t wants_plan;
};

#define MP_GREETING_VERSION ((uint32_t)sizeof(struct mp_ledger_header) << 8 | MP_LEDGER_VERSION)

// The SCM_RIGHTS control message with the descriptors of the ledger and the liveness page.
union mp_handover {
  struct cmsghdr header;
  struct {
    char header_room[sizeof(struct cmsghdr)];
    int descriptors[2];
  };
};
