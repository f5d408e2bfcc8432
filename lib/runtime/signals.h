// Installs signal handlers that make a dump before a signal kills the process, and on the signal
// named by the option dump_signal. The program cannot see these handlers.
//
// Our handler replaces only SIG_DFL. We also wrap two kinds of the program's own handlers, because
// after them the default action returns without a call that we can intercept: handlers with
// SA_RESETHAND, and handlers for SIGABRT.
//
// The kernel discards a signal for pid 1 unless it has a handler, and ours would interrupt its
// sleeps. So pid 1 gets ours only for faults. Where `memprof run` is pid 1, its command stands for
// pid 1: the tool discards the signals that it can see have no handler, and our handler the rest.
//
// Invariant: the kernel's table is authoritative. Only where it has one of our handlers does the
//            saved action count as the program's.
#pragma once

#include "base/compiler.h"

#include <signal.h>

// Installs the handlers at start-up.
void mp_signals_start(void);

// Adds or removes handlers in a forked child, if it or its parent is pid 1. `ledger` is the child's
// own, and may be NULL.
struct mp_ledger;
void mp_signals_after_fork(const struct mp_ledger *ledger);

// Call after the program has set an action. Replaces or wraps that action if need be.
void mp_signals_adopt(int number);

// Call just before the program installs a seccomp filter. Under the filter, our handler might be
// unable to kill the process with the original signal.
void mp_signals_prepare_for_sandbox(void);

// Replaces an action read from the kernel, if it is ours, with the one that the program set.
void mp_signals_disguise(int number, struct sigaction *action);
