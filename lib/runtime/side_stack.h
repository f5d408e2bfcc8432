// Stacks of our own for work that needs more than a small thread stack or signal stack has left:
// start-up, setting up a forked child, dumps and RSS polls.
//
// Invariant: signals are blocked on a side stack. If a handler switches from the alternate signal
//            stack to a side stack, the kernel considers the signal stack free, and a second signal
//            would overwrite the handler's frames.
// Ownership: a stack serves one call at a time, and is never unmapped. The first is mapped at
//            start-up, so a dump has one even when memory has run out.
// Context:   safe inside malloc, in signal handlers and in a forked child.
#pragma once

#include "base/compiler.h"

// Stays on the present stack if that is a side stack already, or if none can be mapped.
void mp_call_on_side_stack(void (*function)(void *), void *argument);
