#include "types/dies.h"

#include <glib.h>

// Real chains of typedefs are under ten long. A cycle ends here.
enum { CHAIN_LIMIT = 64 };
// A comparison looks this many records deep, and at this many DIEs, so that it stays cheap.
enum { COMPARED_DEPTH = 2, COMPARED_DIES = 4096 };

bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target) {
  Dwarf_Attribute found;
  return dwarf_attr_integrate(die, attribute, &found) && dwarf_formref_die(&found, target);
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t absent) {
  Dwarf_Attribute found;
  Dwarf_Word number;
  return dwarf_attr(die, attribute, &found) && !dwarf_formudata(&found, &number) ? number : absent;
}

bool die_peel(Dwarf_Die *type) {
  for (int step = 0; step < CHAIN_LIMIT; step++) {
    const int tag = dwarf_tag(type);
    const bool is_alias = tag == DW_TAG_typedef || tag == DW_TAG_const_type ||
                          tag == DW_TAG_volatile_type || tag == DW_TAG_restrict_type ||
                          tag == DW_TAG_atomic_type || tag == DW_TAG_template_alias;
    if (!is_alias && !dwarf_hasattr(type, DW_AT_signature))
      return true;
    if (!die_follow(type, is_alias ? DW_AT_type : DW_AT_signature, type))
      return false;
  }
  return false;
}

uint64_t die_array_length(Dwarf_Die *subrange) {
  return die_number(subrange, DW_AT_count, die_number(subrange, DW_AT_upper_bound, UINT64_MAX) + 1);
}

bool die_is_field(Dwarf_Die *child) {
  const int tag = dwarf_tag(child);
  return tag == DW_TAG_inheritance ||
         (tag == DW_TAG_member && !dwarf_hasattr(child, DW_AT_declaration));
}

static bool is_type_parameter(Dwarf_Die *child) {
  return dwarf_tag(child) == DW_TAG_template_type_parameter;
}

// Moves to the record or scalar that a member's type leads to. Returns false if there is none.
static bool reach_innermost(Dwarf_Die *die) {
  for (int step = 0; step < CHAIN_LIMIT && die_follow(die, DW_AT_type, die) && die_peel(die);
       step++)
    if (!is_pointer_tag(dwarf_tag(die)) && dwarf_tag(die) != DW_TAG_array_type)
      return true;
  return false;
}

// Moves from a child to the first from there on that `is_wanted`. `status` is libdw's for the move
// that led to the child.
static bool seek(Dwarf_Die *child, int status, bool (*is_wanted)(Dwarf_Die *), int *budget) {
  for (; !status && --*budget > 0; status = dwarf_siblingof(child, child))
    if (is_wanted(child))
      return true;
  return false;
}

static bool agree(Dwarf_Die *first, Dwarf_Die *second, int depth, int *budget);

// Compares the children that `is_wanted`, pair by pair. gcc omits some template parameters, so only
// fields must be equal in number.
static bool children_agree(Dwarf_Die *first, Dwarf_Die *second, bool (*is_wanted)(Dwarf_Die *),
                           int depth, int *budget) {
  Dwarf_Die left, right;
  for (int left_status = dwarf_child(first, &left), right_status = dwarf_child(second, &right);;
       left_status = dwarf_siblingof(&left, &left),
           right_status = dwarf_siblingof(&right, &right)) {
    const bool has_left = seek(&left, left_status, is_wanted, budget),
               has_right = seek(&right, right_status, is_wanted, budget);
    if (!has_left || !has_right)
      return has_left == has_right || *budget <= 0 || is_wanted != die_is_field;
    if (is_wanted == die_is_field && !dwarf_hasattr(&left, DW_AT_artificial) &&
        g_strcmp0(dwarf_diename(&left), dwarf_diename(&right)))
      return false;
    Dwarf_Die left_type = left, right_type = right;
    if (!dwarf_hasattr(&left, DW_AT_artificial) && reach_innermost(&left_type) &&
        reach_innermost(&right_type) && !agree(&left_type, &right_type, depth + 1, budget))
      return false;
  }
}

static bool agree(Dwarf_Die *first, Dwarf_Die *second, int depth, int *budget) {
  if (first->addr == second->addr || dwarf_hasattr(first, DW_AT_declaration) ||
      dwarf_hasattr(second, DW_AT_declaration))
    return true;
  if (die_number(first, DW_AT_byte_size, 0) != die_number(second, DW_AT_byte_size, 0) ||
      (die_number(first, DW_AT_encoding, 0) == DW_ATE_float) !=
          (die_number(second, DW_AT_encoding, 0) == DW_ATE_float))
    return false;
  return depth > COMPARED_DEPTH || !is_record_tag(dwarf_tag(first)) ||
         (children_agree(first, second, is_type_parameter, depth, budget) &&
          children_agree(first, second, die_is_field, depth, budget));
}

bool dies_agree(Dwarf_Die *first, Dwarf_Die *second) {
  int budget = COMPARED_DIES;
  return agree(first, second, 0, &budget);
}
