// Formatted text output without stdio, which may allocate or lock.
//
// Formats support %s, %.*s, %c, %d, %u and %x. Numbers may have `l` or `z`, and a zero-padded
// width.
// Context: safe inside malloc and signal handlers; leaves errno alone.
#pragma once

#include "base/compiler.h"
#include "format/sink.h"

#include <stdarg.h>

#define MP_FORMAT(position) __attribute__((format(printf, position, (position) + 1)))

// Declares `name`, a sink for stderr with its buffer on the stack.
#define MP_STDERR_SINK(name)                                                                       \
  char name##_buffer[256];                                                                         \
  struct mp_sink name = {mp_deliver_to_stderr, .buffer = name##_buffer,                            \
                         .capacity = sizeof name##_buffer}
int mp_deliver_to_stderr(void *unused, const char *bytes, size_t size);

MP_FORMAT(2) void mp_print(struct mp_sink *sink, const char *format, ...);
void mp_print_list(struct mp_sink *sink, const char *format, va_list arguments);

// Appends to the string in `text`. If the result does not fit, truncates it and returns false.
MP_FORMAT(3) bool mp_append(char *text, size_t capacity, const char *format, ...);

// Each prints one line on stderr, prefixed with the runtime's name.
MP_FORMAT(1) void mp_error(const char *format, ...);
MP_FORMAT(1) void mp_warning(const char *format, ...);
MP_FORMAT(1) void mp_note(const char *format, ...);
