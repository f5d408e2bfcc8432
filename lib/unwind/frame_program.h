// Runs DWARF call frame instructions, for the .eh_frame decoder.
#pragma once

#include "unwind/dwarf_cursor.h"
#include "unwind/eh_frame.h"

// A frame description entry together with its common information entry.
struct mp_frame_program {
  struct mp_cursor common_instructions;
  struct mp_cursor instructions;
  uintptr_t start;
  uint64_t code_step;
  uint64_t data_step;
  uint64_t return_column;
  uint8_t pointer_encoding;
  bool is_signal_frame;
};

struct mp_frame_rule mp_frame_program_run(const struct mp_frame_program *program,
                                          uintptr_t address);
