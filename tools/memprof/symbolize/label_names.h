// The names of labels, which stand for the stacks of blocks that have none (profile/labels.h).
//
// Invariant: each result is printable and interned (see support/text.h), whatever the type's name
//            holds.
#pragma once

#include "profile/labels.h"

// The module of the artificial call that stands for a label.
#define LABEL_MODULE "[heap]"

// The type as it is written in C++, such as std::vector<int>, or NULL if it is unknown. A name that
// cannot be demangled stays as it is.
const char *type_name(struct label label);

// The type if it is known, and otherwise the size, such as "48-byte blocks".
const char *label_name(struct label label);
