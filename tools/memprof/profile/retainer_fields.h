// The fields on retention paths, as a profile stores them: for each retainer that is not lost, in
// order, the field through which its parent holds it, such as "Shop::orders".
//
// The rows of lost blocks are not counted, so that they may come from a later scan than the others.
#pragma once

#include "profile/raw_parts.h"

// Appends the two chunks, unless all `fields` are NULL. The others are interned.
void retainer_fields_write(GString *chunks, const char *const *fields, size_t count);

// Returns the fields, printable and interned or NULL. Returns NULL if the chunks are corrupt.
GPtrArray *retainer_fields_read(const struct raw_parts *parts, GError **error);
