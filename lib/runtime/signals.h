// Dumps before a signal ends the process, and on the dump signal, unseen by the program.
//
// Our handler stands in only for SIG_DFL. Two kinds of the program's own handlers are called
// through ours, because after them the default comes back without passing through libc's public
// functions: those with SA_RESETHAND, and those for SIGABRT.
//
// Invariant: the kernel holds the truth. Where its handler is one of ours, the program's action is
//            the one saved for that signal.
#pragma once

#include "base/compiler.h"

#include <signal.h>

void mp_signals_start(void);

// Call after the program has set an action, to stand in for it if need be.
void mp_signals_adopt(int number);

// Call when a filter is expected, before the kernel has it. Afterwards a handler of ours might be
// unable to end the process as its signal would have.
void mp_signals_prepare_for_sandbox(void);

// Replaces an action read from the kernel, if it is ours, with the one that the program set.
void mp_signals_disguise(int number, struct sigaction *action);
