// Has a borrowed thread do one errand of protocol/remote_call.h, and gives it what it needs on the
// way.
//
// Invariant: the runtime and the ledger go in by descriptor, so the process may have any root,
//            user and network. We write only to a memory file or a local socket that it has.
#pragma once

#include "attach/target.h"
#include "protocol/remote_call.h"

struct errand {
  struct mp_remote_call visit;
  const struct elf_file *runtime;
  // For MP_REMOTE_START: sends the handover.
  void (*hand_over)(void *context, int socket);
  void *context;
};

// Fills in `visit`. The thread goes on unharmed whether or not this fails.
bool make_remote_call(struct target *target, struct errand *errand, GError **error);
