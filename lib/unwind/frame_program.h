// Interprets DWARF call frame instructions, to learn where a frame saves its caller's registers.
//
// Invariant: it reads only through the program's cursors, and every expression that a row refers to
//            lies within them.
#pragma once

#include "unwind/dwarf_cursor.h"

// Where a value of the caller is found. CFA is the canonical frame address.
enum mp_place_kind {
  MP_PLACE_UNCHANGED,
  MP_PLACE_UNDEFINED,
  MP_PLACE_AT_CFA,        // Stored at the CFA plus `value`.
  MP_PLACE_IS_CFA,        // Equal to the CFA plus `value`.
  MP_PLACE_IN_REGISTER,   // Equal to register `base` plus `value`.
  MP_PLACE_AT_EXPRESSION, // Stored at the result of mp_place_expression().
  // Equal to the result of mp_place_expression().
  MP_PLACE_IS_EXPRESSION,
};

struct mp_place {
  int32_t value;
  uint8_t kind;
  uint8_t base;
};

// The canonical frame address (CFA) is the caller's stack pointer.
struct mp_frame_places {
  struct mp_place cfa, registers[MP_REGISTER_COUNT];
};

struct mp_frame_row {
  struct mp_frame_places places;
  uintptr_t expressions; // The base address for the offsets of DWARF expressions.
  bool is_signal_frame;  // True if a signal interrupted the caller, which made no call.
  bool is_kernels;       // True for the kernel's signal frame; see mp_saved_by_signal().
};

// The bytes of the DWARF expression that a place refers to.
static inline struct mp_cursor mp_place_expression(const struct mp_frame_row *row,
                                                   struct mp_place place) {
  struct mp_cursor rest = {row->expressions + (uintptr_t)place.value, UINTPTR_MAX, false};
  return mp_cursor_take(&rest, mp_cursor_unsigned(&rest));
}

// A frame description entry together with its common information entry.
struct mp_frame_program {
  struct mp_cursor common_instructions;
  struct mp_cursor instructions;
  uintptr_t start;
  uint64_t code_step;
  uint64_t data_step;
  uint8_t pointer_encoding;
  bool is_signal_frame;
};

// Returns false if the instructions are malformed.
bool mp_frame_program_run(const struct mp_frame_program *program, uintptr_t address,
                          struct mp_frame_row *row);
