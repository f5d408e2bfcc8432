// Allocation totals in the layout of LLVM's "Stats:" lines.
#pragma once

#include "base/compiler.h"
#include "format/sink.h"

void mp_statistics_print(struct mp_sink *sink, bool at_exit);
void mp_statistics_print_on_stderr(bool at_exit);
