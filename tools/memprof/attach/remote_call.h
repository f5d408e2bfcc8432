// Makes a remote call: a borrowed thread of the process runs the stub (attach/stub.h), which calls
// the attached runtime to do one operation of protocol/remote_call.h. We trace the thread's system
// calls meanwhile, to supply the runtime's file and the ledger when it asks for them.
//
// Terms:     borrowed thread: one that we stop to run our code (attach/borrowing.h).
//            attached runtime: the one that `memprof attach` loads into a running process.
//            ledger: the memory in which a process records its figures (ledger/layout.h).
// Invariant: the runtime and the ledger are passed by descriptor, so the process may have any root
//            folder, user and network namespace. We write only to a memfd or a Unix socket that the
//            process has created.
#pragma once

#include "attach/target.h"
#include "protocol/remote_call.h"

struct remote_request {
  struct mp_remote_call *call; // Passed to the runtime's entry point, which fills in the results.
  const struct elf_file *runtime;
  // Only for MP_REMOTE_START, and otherwise NULL: sends the ledger through the process's socket.
  void (*hand_over)(void *context, int socket);
  void *context;
};

// The borrowed thread continues unharmed whether or not this fails.
bool make_remote_call(struct target *target, const struct remote_request *request, GError **error);
