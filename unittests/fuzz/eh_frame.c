// The input is an index and the entries behind it. So that the instructions are reached too, it is
// then run as the program of a sound entry.

#include "unwind/frame_program.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const struct mp_range range = {(uintptr_t)data, size};
  const struct mp_unwind_tables tables = {range.start, &range, 1};
  const struct mp_cursor first_half = {range.start, range.start + size / 2, false};
  const struct mp_frame_program program = {
      .common_instructions = first_half,
      .instructions = {first_half.end, range.start + size, false},
      .code_step = 1,
      .data_step = (uint64_t)-8,
      .return_column = 16,
      .is_signal_frame = size % 2};
  if (mp_eh_frame_rule(&tables, range.start + 100).kind > MP_FRAME_SIGNAL ||
      mp_frame_program_run(&program, 100).kind > MP_FRAME_SIGNAL)
    abort();
  return 0;
}
