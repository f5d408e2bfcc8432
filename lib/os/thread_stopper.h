// Stops threads of a process with ptrace, and releases them so that the program notices nothing.
// The tool uses it to attach, and the runtime's helper process uses it for the leak scan.
//
// The kernel treats a stop like a signal, so a stop can cut a system call short. The stopper first
// predicts the effect on each thread (os/stop_effect.h), and the caller's policy decides from that
// whether to stop the thread. If a stop cuts a call anyway, the stopper repairs the call
// (os/interruption.h).
//
// Invariant: a signal that a stopped thread was about to get stays with the kernel, so the thread
//            gets it even if the tracer is killed.
// Threads:   for use by one thread at a time, outside the traced process. Only the thread that has
//            stopped a tracee can release it, and the kernel releases all its tracees when it
//            exits.
// Context:   uses only raw system calls, and no libc. SIGCHLD must be blocked in every thread of
//            the tracer.
#pragma once

#include "base/list.h"
#include "base/word_map.h"
#include "os/stop_effect.h"

// Times and deadlines are microseconds of CLOCK_MONOTONIC, as this function returns them.
int64_t mp_stopper_now(void);

// One thread of the process. The record stays at its address until mp_stopper_drop().
struct mp_tracee {
  int id;

  // What mp_stopper_observe() has learned from /proc, without disturbing the thread.
  struct mp_stop_forecast forecast;
  int64_t seen_at;      // The time of the latest observation.
  uint64_t sleeps;      // How often it has begun to wait. 0 unless a stop would disturb its wait.
  int64_t began_after;  // Its current wait began after this time, which is 0 if unknown,
  int64_t began_before; // and before this time.
  uint64_t allowed_filters; // For the caller: how many seccomp filters it has found harmless.

  enum {
    MP_TRACEE_UNTRACED,     // Never stopped, released, or ended.
    MP_TRACEE_RUNNING,      // Traced, and we are waiting for it to stop.
    MP_TRACEE_STOPPED,      // By our interrupt, or for a signal.
    MP_TRACEE_AT_CALL,      // Stopped at the entry or exit of a system call.
    MP_TRACEE_LEFT_WAITING, // Not traced. Of `stopped`, only the stack pointer is known.
  } state;
  int signal;                      // The signal that it is about to get, or 0.
  struct mp_stopped_state stopped; // The registers with which it will continue.
  struct mp_stopped_state found;   // The registers as the stop found them, before any repair.
  bool is_repaired;                // Whether `stopped` has been changed to repair its system call.

  // Private to the stopper.
  struct mp_call_snapshot snapshot;
  uint64_t sleeps_when_left;
  bool is_listed;
  struct mp_tracee *next;
};

// A policy's answer for one thread.
enum mp_stop_choice {
  MP_CHOOSE_STOP,
  MP_CHOOSE_LEAVE_WAITING, // A waiting thread runs no code. See mp_stopper_none_has_woken().
  MP_CHOOSE_ASK_AGAIN,     // Deal with the other threads first.
  MP_CHOOSE_GIVE_UP,
};

// The caller fills in the first four fields. The rest start as zeros.
struct mp_stopper {
  int process;
  char folder[32]; // The path of the process's folder in /proc, with a final slash.
  mp_descriptor_copier *copy_descriptor; // Its context is the stopper.
  // Returns the address of mp_finishing_code in the process, or 0 if this thread must not run it.
  uint64_t (*finishing_code)(const struct mp_stopper *stopper, const struct mp_tracee *tracee);

  struct mp_list ids;             // Of int. See mp_stopper_list().
  struct mp_tracee *first, *last; // The threads that mp_stopper_stop_all() has dealt with.
  struct mp_arena arena;
  struct mp_word_map by_id;
};

// Frees the stopper's memory and forgets all threads. The stopper can then be used again.
void mp_stopper_drop(struct mp_stopper *stopper);

// Replaces `ids` with the process's current threads, of which an ended process has none. Returns
// false if the list could not be read in full, or if it lacks the thread `expected` (unless that is
// 0). After a failure, do not use the ids: /proc may belong to another pid namespace.
bool mp_stopper_list(struct mp_stopper *stopper, int expected);

// Updates the thread's record from /proc, and returns it. NULL when out of memory.
struct mp_tracee *mp_stopper_observe(struct mp_stopper *stopper, int id);

// Reads the thread's `status` file. The text is empty if that fails.
void mp_stopper_read_status(const struct mp_stopper *stopper, int id,
                            char text[MP_STATUS_CAPACITY]);

// Whether the thread has exited, or is so far into exiting that it has no address space.
bool mp_stopper_has_ended(const struct mp_stopper *stopper, int id);

// Stops one thread, which the caller has just observed and found safe to stop. Returns 0, ESRCH if
// the thread has ended, ETIMEDOUT if it is traced but still running, or ptrace's errno value.
int mp_stopper_stop_one(const struct mp_stopper *stopper, struct mp_tracee *tracee,
                        int64_t deadline);

// Calls `choose` with a fresh observation of each thread but `spared`, and does as it says.
// `spared` is 0, or a thread that cannot run now. Returns true once no thread can run. Returns
// false if `choose` gives up, if a thread cannot be traced, or if threads still run about `timeout`
// microseconds after the first round. Call mp_stopper_release_all() in either case.
typedef enum mp_stop_choice mp_stop_policy(struct mp_stopper *stopper, struct mp_tracee *tracee);
bool mp_stopper_stop_all(struct mp_stopper *stopper, int spared, mp_stop_policy *choose,
                         int64_t timeout);

// Repairs the threads that have stopped since the last poll. Returns how many have yet to stop.
size_t mp_stopper_poll(const struct mp_stopper *stopper);

// Whether every thread that was left waiting is still in the same wait.
bool mp_stopper_none_has_woken(struct mp_stopper *stopper);

// Releases the stopped threads for which `is_chosen` is true, or all if `is_chosen` is NULL.
void mp_stopper_release_some(const struct mp_stopper *stopper,
                             bool (*is_chosen)(const struct mp_tracee *tracee));

// Undoes mp_stopper_stop_all(). A thread that has yet to stop may need a repair when it does, so
// this waits for such threads until the deadline. A second call does nothing.
void mp_stopper_release_all(struct mp_stopper *stopper, int64_t deadline);

// Sleeps until a tracee changes its state, or for at most 1 ms.
void mp_tracee_await_event(void);

// Waits for a tracee that the caller has resumed with ptrace. Returns whether it has stopped.
bool mp_tracee_await_stop(struct mp_tracee *tracee, int64_t deadline);

// Sets the registers of a stopped tracee.
bool mp_tracee_set_state(struct mp_tracee *tracee, const struct mp_stopped_state *state);

// Detaches from a stopped tracee, and passes on the signal that it was about to get.
void mp_tracee_release(struct mp_tracee *tracee);

#define MP_FOR_EACH_TRACEE(tracee, stopper)                                                        \
  for (struct mp_tracee *tracee = (stopper)->first; (tracee); (tracee) = (tracee)->next)
