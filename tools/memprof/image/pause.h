// Holds all threads of a process still while its memory is copied. This is the copy's policy for
// os/thread_stopper.h.
//
// A thread is stopped only where that does no harm, and is otherwise left waiting, since it runs no
// code either. A stop restarts the timeout of calls such as epoll_wait(), so a thread in one is
// stopped only soon after its wait has begun. A running thread may begin a transfer just as it is
// stopped. Only then is the process given code, which finishes that transfer (image/padding.h).
//
// Invariant: the process continues whenever and however the tool ends. See image/tracer.h.
#pragma once

#include "image/live.h"
#include "support/failure.h"

// It starts as zeros, but for the first two fields. Times are in microseconds.
struct pause {
  struct live_image *live; // After live_image_open_threads().
  // Stop threads in long timeouts too. They then wait longer, but their registers are known.
  bool may_restart_timeouts;
  int64_t total, longest; // How long the process was held, over all calls and at one time.
};

// Calls `job` in a tracer while no thread runs, and calls it again in a later pause if a waiting
// thread has woken meanwhile. The threads are in `live->stopper`. If `job` returns false, so does
// this function, and without setting the error.
bool pause_process(struct pause *pause, bool (*job)(void *context), void *context, GError **error);

// For a long job, which should ask every few milliseconds: whether it should return true at once,
// because a thread has woken or the tool has been asked to end.
bool pause_is_spoiled(struct pause *pause);
