// Evaluates the DWARF expressions that locate a variable or a saved register.
//
// Invariant: an expression that needs an unknown value, or an operation that only computed values
//            use, gives PLACE_UNKNOWN. There are no branches, so each evaluation ends.
#pragma once

#include "typing/modules.h"
#include "typing/reader.h"

// The registers of one stack frame, by DWARF number.
struct frame_registers {
  uint64_t values[MOST_REGISTERS];
  uint64_t known; // A bit for each.
};

// What an expression may refer to. An address that is unknown is 0.
struct expression_context {
  struct object_reader *reader;
  const struct frame_registers *registers; // May be NULL.
  uint64_t bias, cfa, frame_base;          // `cfa` is the canonical frame address.
  uint64_t thread_storage;                 // The start of the module's thread-local variables.
  Dwarf_Attribute *attribute;              // The one that has the expression, or NULL.
};

struct place {
  enum { PLACE_UNKNOWN, PLACE_MEMORY, PLACE_VALUE } kind;
  uint64_t value; // For PLACE_MEMORY, the address.
};

// Evaluates an expression that has no pieces.
struct place evaluate_expression(const struct expression_context *context, const Dwarf_Op *ops,
                                 size_t count);

// Returns the address of an object of `size` bytes at this location, or 0 if nothing of it is
// known. An object that is not in one piece of memory is assembled (typing/reader.h), with zeros
// for its unknown parts.
uint64_t locate_object(const struct expression_context *context, const Dwarf_Op *ops, size_t count,
                       uint64_t size);
