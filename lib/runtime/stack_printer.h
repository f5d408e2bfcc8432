// Call stacks in the text layout of LLVM's sanitizers.
#pragma once

#include "format/sink.h"
#include "runtime/symbolizer.h"

// Prints a line for the allocation function that was called, a line for each frame, and an empty
// line. `symbolizer` may be NULL.
void mp_print_frames(struct mp_sink *sink, struct mp_symbolizer *symbolizer, const uint64_t *frames,
                     size_t depth);
