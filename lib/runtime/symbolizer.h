// Runs llvm-symbolizer as a child process, to name the frames of stacks that are printed as text.
//
// Invariant: signals are blocked on this thread from start to stop, and the program sees no child.
// Context:   safe in a signal handler.
#pragma once

#include "base/compiler.h"

struct mp_symbolizer;

// Returns NULL if llvm-symbolizer is not found, or the options turn it off. The other functions
// accept NULL.
struct mp_symbolizer *mp_symbolizer_start(void);
void mp_symbolizer_stop(struct mp_symbolizer *symbolizer);

// Returns two lines for each call at the address, innermost first: the function, and
// file:line:column. Unknown parts are "??". The text is empty if there is no answer, and is good
// until the next question.
const char *mp_symbolizer_ask(struct mp_symbolizer *symbolizer, const char *module,
                              uint64_t offset);
