// The profile in LLVM's text layouts, as the print_* options choose.
#pragma once

#include "format/raw_writer.h"

void mp_text_profile_write(struct mp_sink *sink, const struct mp_profile_source *source);
