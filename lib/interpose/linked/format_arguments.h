// Counts the accesses of printf and scanf to their format and to what their arguments point at.
//
// Counting stops at an unknown conversion, or one with a numbered argument, since the types of the
// remaining arguments are then unknown. Neither function consumes `arguments`.
#pragma once

#include <stdarg.h>

void mp_count_printed(const char *format, va_list arguments);

// `assigned` is what scanf returned.
void mp_count_scanned(const char *format, va_list arguments, int assigned);
