// The stub is the machine code that a borrowed thread runs. It saves the thread's registers, loads
// the runtime, calls the runtime's entry point, and restores the registers.
//
// Terms:     borrowed thread: one that we stop to run our code (attach/borrowing.h).
// Invariant: the stub returns to the program without our help, so the tool may be killed at any
//            moment. The code is the same for every remote call. All that varies is in a stub_frame
//            on the thread's stack.
#pragma once

#include "image/module_file.h"
#include "protocol/remote_call.h"

// The stub passes dlopen() a path with this prefix, which no file can have. When the loader's
// openat() fails, the tool replaces the result with the stub's memfd.
#define STUB_PATH_PREFIX "/dev/null/"

// The stub's arguments and results. Its assembly code has the offsets of these fields.
struct stub_frame {
  uint64_t mask;                            // The thread's own signal mask.
  uint64_t errno_location, dlopen, dlerror; // In libc. `dlopen` is 0 if the runtime is loaded.
  uint64_t entry;      // The runtime's entry point: an offset with `dlopen`, or else an address.
  int64_t descriptor;  // The memfd, which the stub closes, or -1.
  uint64_t error_text; // Result: the address of dlerror()'s text, or 0.
  struct mp_remote_call call;
  char path[56];
  int64_t dlerror_state; // The offset from the thread's errno to its dlerror() state, or 0.
  uint64_t scratch;      // Starts as 0.
  uint64_t saved[MP_STUB_SAVED_WORDS]; // The thread's registers.
};

// Writes the stub and the finishing code (os/interruption.h) into the padding after the code of the
// first of `modules` that has room. The modules must stay loaded, and may be NULL. Sets
// `live->finishing_code`. Returns the stub's address, or 0.
uint64_t stub_install(struct live_image *live, const struct image_module *const *modules,
                      size_t count);

// Makes a stopped thread enter the stub when it resumes, with all signals blocked. Returns the
// address of the frame, or 0 on failure.
uint64_t stub_enter(struct mp_tracee *tracee, const struct process_image *image, uint64_t stub,
                    struct stub_frame *frame);

// Whether the thread is at the exit of the stub's last system call that we must trace.
bool stub_is_done(const struct mp_tracee *tracee, uint64_t stub);

// Resumes a stopped thread until it enters or leaves a system call, or is about to get a signal.
bool tracee_run_to_call(struct mp_tracee *tracee, int64_t deadline);

// Resumes a thread from the exit of a system call, and stops it again at the point where the kernel
// delivers signals and restarts calls.
bool tracee_run_to_stop(struct mp_tracee *tracee, int64_t deadline);

// Each processor's stub.c, in tools/memprof/arch, defines the rest.

extern const char stub_code[], stub_after_last_call[], stub_code_end[];

// Why this machine cannot run the stub, or NULL.
const char *stub_obstacle(void);

// Whether the stub can restore all of this thread's registers, and leave its wait undisturbed.
bool stub_can_borrow(const struct mp_tracee *tracee);

// Fills in `frame->saved`.
bool stub_save_registers(const struct mp_tracee *tracee, struct stub_frame *frame);

// Returns the thread to where it was borrowed. Call after stub_is_done() and before releasing the
// thread. `own` and `frame` are its state and the frame from before it entered the stub.
void stub_go_back(struct mp_tracee *tracee, const struct mp_stopped_state *own,
                  const struct stub_frame *frame, int64_t deadline);

// The return address, assuming that the current function has made no frame. 0 if it is unreadable.
uint64_t caller_of_leaf(const struct process_image *image, const struct mp_stopped_state *state);

// `words` is a copy of a stack. If `words[at]` marks a signal frame, returns the index of the
// interrupted PC in that frame, and otherwise 0. `signal_return` is the address of
// MP_SIGNAL_RETURN_CODE in libc.
size_t find_interrupted_pc(const uint64_t *words, size_t count, size_t at, uint64_t signal_return);
