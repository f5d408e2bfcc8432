// Small helpers for reading the DIEs of types. Each is safe on corrupt DWARF.
//
// Terms:     DIE: a debugging information entry, one node of a DWARF unit's tree.
//            record: a struct, class or union.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

// libdw makes sure that each sibling lies after the one before it, so the loop ends.
#define FOR_EACH_CHILD(child, parent)                                                              \
  for (Dwarf_Die child, *more_##child = dwarf_child(parent, &(child)) ? NULL : &(child);           \
       more_##child; more_##child = dwarf_siblingof(&(child), &(child)) ? NULL : &(child))

static inline bool is_record_tag(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static inline bool is_pointer_tag(int tag) {
  return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
         tag == DW_TAG_rvalue_reference_type;
}

// Sets `target`, which may be `die`, to the DIE that an attribute refers to. The attribute may come
// from the DIE's abstract origin or declaration.
bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target);

// The value of a constant attribute of the DIE itself, or `absent`.
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t absent);

// Moves through typedefs, qualifiers and references to type units. Returns false for void.
bool die_peel(Dwarf_Die *type);

// The number of elements in one dimension of an array, or 0 if it has no constant length.
uint64_t die_array_length(Dwarf_Die *subrange);

// Whether a child of a record takes space in it: a non-static data member, or a base class.
bool die_is_field(Dwarf_Die *child);

// Whether two records of one name also agree in their members, and in those of the records that
// their members and template arguments lead to. A declaration agrees with any definition.
bool dies_agree(Dwarf_Die *first, Dwarf_Die *second);
