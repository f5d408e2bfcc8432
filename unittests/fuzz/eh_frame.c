// The input is an index and the entries behind it. So that the instructions are reached too, it is
// then run as the program of a sound entry, and as an expression.

#include "unwind/frame_rule.h"
#include "unwind/full_unwinder.h"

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
      .is_signal_frame = size % 2};
  struct mp_frame_row row;
  if (mp_frame_rule_of(mp_eh_frame_row(&tables, range.start + 100, &row), &row).kind >
          MP_FRAME_NO_TABLE ||
      (mp_frame_program_run(&program, 100, &row) &&
       mp_frame_rule_of(MP_ROW_FOUND, &row).kind > MP_FRAME_UNUSUAL))
    abort();
  static struct mp_stack_probe probe;
  uintptr_t value;
  mp_evaluate(first_half, &(struct mp_registers){.known = 0xff}, NULL, &probe, &value);
  return 0;
}
