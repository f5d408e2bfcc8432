// Looks up an address in a module's .eh_frame. The result is a row of the unwind table, which says
// how to get from a frame to its caller's.
//
// Invariant: it reads nothing outside the ranges that it is given, whatever they contain.
// Context:   does not allocate, lock or make system calls.
#pragma once

#include "unwind/frame_program.h"

struct mp_unwind_tables {
  uintptr_t index;                 // The address of .eh_frame_hdr.
  const struct mp_range *readable; // The address ranges in which the tables may lie.
  size_t readable_count;
};

enum mp_row_search { MP_ROW_ABSENT, MP_ROW_MALFORMED, MP_ROW_FOUND };

// Finds the row that applies to the instruction at `address`.
enum mp_row_search mp_eh_frame_row(const struct mp_unwind_tables *tables, uintptr_t address,
                                   struct mp_frame_row *row);

struct mp_module;
// As mp_eh_frame_row(), with a module's tables. It also recognises the signal return trampoline.
enum mp_row_search mp_module_row(const struct mp_module *module, uintptr_t address,
                                 struct mp_frame_row *row);
