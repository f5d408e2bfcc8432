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

// One call of an answer. The texts point into the answer, and are NULL where they are unknown.
struct mp_named_call {
  const char *function, *file;
  size_t function_length, file_length;
  uint64_t line, column; // 0 where unknown.
};

// Reads the first call of `*answer`, and moves past it. Returns false if there is none.
bool mp_symbolizer_next_call(const char **answer, struct mp_named_call *call);

// Names the global variable at the address; `function` gets its name. Returns false if it has none.
bool mp_symbolizer_name_global(struct mp_symbolizer *symbolizer, const char *module,
                               uint64_t offset, struct mp_named_call *global);
