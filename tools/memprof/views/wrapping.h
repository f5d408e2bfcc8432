// Fits text to a terminal's width. Escape sequences for colour take no columns, and East Asian wide
// characters take two.
#pragma once

#include <glib.h>

// The columns that the first `size` bytes of a printable text take.
size_t columns_of(const char *text, size_t size);

// Appends a line and a line break. If it is wider than `width`, it is broken at spaces where
// possible, and the further lines are indented by `indent`.
void append_wrapped(GString *output, const char *line, size_t width, size_t indent);

// A copy of a printable text, cut to `width` columns with "..." if it is wider. Free it with
// g_free().
char *shortened(const char *text, size_t width);
