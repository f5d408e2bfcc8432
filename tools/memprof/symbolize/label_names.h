// The names of labels, which stand for the stacks of blocks that have none (profile/labels.h).
//
// Invariant: each result is printable and interned (see support/text.h), whatever the type's name
//            holds.
#pragma once

#include "profile/labels.h"

// The module of the artificial call that stands for a label.
#define LABEL_MODULE "[heap]"

// The type of one object of a class, of which only the name is known. `mangled` is as
// std::type_info::name() gives it. One that cannot be demangled stays as it is. NULL gives NULL.
const struct block_type *block_type_of_mangled(const char *mangled);

// The name of the label's type, or NULL if that is unknown.
const char *type_name(struct label label);

// The type if it is known, and otherwise the size, such as "48-byte blocks".
const char *label_name(struct label label);
