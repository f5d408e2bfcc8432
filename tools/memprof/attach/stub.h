// The code that a borrowed thread runs: it loads the runtime, calls its entry point, and goes back.
//
// Invariant: it needs no help to go back, so the tool may be killed at any moment. The code is the
//            same for every visit, and all that varies is in a frame on the thread's stack.
#pragma once

#include "attach/tracing.h"
#include "protocol/remote_call.h"

// No file can have such a path. The tool answers the loader's attempt with the stub's memory file.
#define STUB_PATH_PREFIX "/dev/null/"

struct stub_frame {
  uint64_t mask;
  uint64_t errno_location, dlopen, dlerror; // With no dlopen, the runtime is there already.
  uint64_t entry;                           // Relative to the runtime, if there is a dlopen.
  int64_t descriptor;                       // The stub closes it.
  uint64_t complaint;                       // The address of dlerror()'s text.
  struct mp_remote_call visit;
  char path[56];
  int64_t dlerror_state; // From the thread's errno to its pointer for dlerror(), or 0.
  uint64_t scratch;      // It starts as 0.
  uint64_t saved[MP_STUB_SAVED_WORDS];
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

// The processor's folder in lib/arch defines the rest.

extern const char stub_code[], stub_after_last_call[], stub_code_end[];

// Why this machine cannot run the stub, or NULL.
const char *stub_obstacle(void);

// Whether the stub can give this thread all of its registers back, and leave its wait as it is.
bool stub_can_borrow(const struct tracee *tracee);

bool stub_save_registers(const struct tracee *tracee, struct stub_frame *frame);

// Once it is done, and before it is let go. `own` is how it was when it was stopped, and `frame`
// as it was when it was sent in.
void stub_go_back(struct tracee *tracee, const struct mp_stopped_state *own,
                  const struct stub_frame *frame, gint64 deadline);

// The return address of a function that has made no frame, or 0.
uint64_t caller_of_leaf(const struct address_space *space, const struct mp_stopped_state *state);

// Where a signal frame that begins near `words[at]` has the interrupted PC, or 0 if there is none.
// `signal_return` is the address of MP_SIGNAL_RETURN_CODE in libc.
size_t find_interrupted_pc(const uint64_t *words, size_t count, size_t at, uint64_t signal_return);
