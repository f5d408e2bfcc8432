// Stacks of our own for work that needs more than a small thread stack or signal stack has left:
// start-up, renewal after a fork, dumps and RSS polls.
//
// Invariant: signals are blocked on a side stack. The kernel would take a thread that has left its
//            alternate signal stack for one that is not using it, and overwrite the frames there.
// Ownership: a stack serves one call at a time, and is never unmapped. The first is mapped at
//            start-up, so a dump has one even when memory has run out.
// Context:   safe inside malloc, in signal handlers and in a forked child.
#pragma once

#include "base/compiler.h"

// Stays on the present stack if that is a side stack already, or if none can be mapped.
void mp_call_on_side_stack(void (*function)(void *), void *argument);
