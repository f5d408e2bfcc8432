// Lists the variables from which typed pointers are followed: the globals, each thread's
// thread-local variables, and the live variables of each stack frame.
//
// A local variable is live if the frame is inside its scope and past its declaration, and the DWARF
// gives it a location at that instruction.
//
// Limits:    262,144 frames and a million variables. Further ones are left out.
#pragma once

#include "typing/modules.h"
#include "typing/reader.h"

struct variable {
  uint64_t address; // For the reader.
  const struct type *type;
  const char *name; // Interned: "orders" for a global, or "orders in main()".
};

// Returns an array of variable, by address, of which none overlap. `threads` and `registers` are as
// in root_facts.
GArray *variables_find(const struct typer *typer, struct object_reader *reader,
                       const struct mp_list *threads, const struct mp_list *registers);
