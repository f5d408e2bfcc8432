// The code that a borrowed thread runs: it loads the runtime, calls its entry point, and goes back.
//
// Invariant: it needs no help to go back, so the tool may be killed at any moment. The code is the
//            same for every visit, and all that varies is in a frame on the thread's stack.
#pragma once

#include "attach/tracing.h"
#include "ledger/visit.h"

// No file can have such a path. The tool answers the loader's attempt with the stub's memory file.
#define STUB_PATH_PREFIX "/dev/null/"

struct stub_frame {
  uint64_t mask;
  uint64_t errno_location, dlopen, dlerror; // With no dlopen, the runtime is there already.
  uint64_t entry;                           // Relative to the runtime, if there is a dlopen.
  int64_t descriptor;                       // The stub closes it.
  uint64_t complaint;                       // The address of dlerror()'s text.
  struct mp_visit visit;
  char path[56];
  int32_t is_ahead, zero; // If so, the stub makes it an ordinary thread again.
  uint64_t registers[17];
};

// Puts it where a module that stays loaded has room after its code, and sets `finishing_code`.
// Returns its address, or 0.
uint64_t stub_install(struct traced_process *process, const struct loaded_module *const *modules,
                      size_t count);

// Sends a stopped thread into it, with signals blocked. Returns the address of the frame, or 0.
uint64_t stub_enter(struct tracee *tracee, const struct address_space *space, uint64_t stub,
                    struct stub_frame *frame);

// Whether the thread is at the end of the last system call that it needs while we are there.
bool stub_is_done(const struct tracee *tracee, uint64_t stub);
