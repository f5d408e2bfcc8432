// The names of the types that DIEs describe. A DIE does not know its parent, so its scopes are
// found by binary search from its unit's root, in lists of children that are made once.
//
// Terms:     DIE: a debugging information entry, one node of a DWARF unit's tree.
#pragma once

#include "types/dies.h"
#include "types/type.h"

struct die_name {
  const char *text; // As type_spelling() gives it.
  enum type_library library;
  bool is_local;      // It involves an anonymous namespace or a function, so other units lack it.
  bool has_known_abi; // It is in std::__cxx11 or std::__1, whose strings have a fixed layout.
};

struct die_names;

struct die_names *die_names_new(void);
void die_names_free(struct die_names *names);

// The name of any type. A struct without a name has that of its typedef.
struct die_name die_name_of(struct die_names *names, Dwarf_Die *type);

// As die_name_of(), for a named type whose scope is known, such as "std::__1::". That is quicker.
struct die_name die_name_in(struct die_names *names, Dwarf_Die *type, const char *scope);

// Sets `parent` to the DIE that has `die` as a child. Returns false for a unit's root.
bool die_parent(struct die_names *names, Dwarf_Die *die, Dwarf_Die *parent);
