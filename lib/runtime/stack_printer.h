// Call stacks in the text layout of LLVM's sanitizers.
#pragma once

#include "format/sink.h"
#include "runtime/symbolizer.h"

// A line for the runtime's function that was called, one for each frame, and then an empty one.
// `symbolizer` may be NULL.
void mp_print_frames(struct mp_sink *sink, struct mp_symbolizer *symbolizer, const uint64_t *frames,
                     size_t depth);
