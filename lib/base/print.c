#include "base/print.h"

#include "base/bytes.h"
#include "os/files.h"

#include <errno.h>
#include <unistd.h>

int mp_deliver_to_stderr(void *unused, const char *bytes, size_t size) {
  (void)unused;
  return mp_file_write(STDERR_FILENO, bytes, size);
}

static void print_number(struct mp_sink *sink, uint64_t value, unsigned base, size_t width) {
  char digits[20];
  size_t count = 0;
  for (; count < sizeof digits && (value || !count || count < width); value /= base)
    digits[sizeof digits - ++count] = "0123456789abcdef"[value % base];
  mp_sink_bytes(sink, digits + sizeof digits - count, count);
}

void mp_print_list(struct mp_sink *sink, const char *format, va_list arguments) {
  for (; *format; format++) {
    if (*format != '%' || *++format == '%') {
      mp_sink_bytes(sink, format, 1);
      continue;
    }
    size_t width = mp_text_read_decimal(&format), precision = SIZE_MAX;
    if (*format == '.') {
      precision = (size_t)va_arg(arguments, int);
      format += 2;
    }
    bool wide = *format == 'l' || *format == 'z';
    format += wide;

    if (*format == 's') {
      const char *text = va_arg(arguments, const char *);
      for (size_t index = 0; index < precision && text[index]; index++)
        mp_sink_bytes(sink, text + index, 1);
    } else if (*format == 'c') {
      char letter = (char)va_arg(arguments, int);
      mp_sink_bytes(sink, &letter, 1);
    } else if (*format == 'd') {
      long value = wide ? va_arg(arguments, long) : va_arg(arguments, int);
      mp_sink_bytes(sink, "-", value < 0);
      print_number(sink, value < 0 ? -(uint64_t)value : (uint64_t)value, 10, width);
    } else {
      uint64_t value = wide ? va_arg(arguments, uint64_t) : va_arg(arguments, unsigned);
      print_number(sink, value, *format == 'x' ? 16 : 10, width);
    }
  }
}

void mp_print(struct mp_sink *sink, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  mp_print_list(sink, format, arguments);
  va_end(arguments);
}

struct text_room {
  char *next;
  size_t left; // Bytes, not counting the terminator.
};

static int deliver_to_text(void *destination, const char *bytes, size_t size) {
  struct text_room *room = destination;
  size_t taken = mp_min(size, room->left);
  mp_move(room->next, bytes, taken);
  room->next += taken;
  room->left -= taken;
  *room->next = '\0';
  return taken < size ? ENAMETOOLONG : 0;
}

bool mp_append(char *text, size_t capacity, const char *format, ...) {
  size_t length = mp_text_length(text);
  struct text_room room = {text + length, capacity - length - 1};
  char buffer[64];
  struct mp_sink sink = {.deliver = deliver_to_text,
                         .destination = &room,
                         .buffer = buffer,
                         .capacity = sizeof buffer};
  va_list arguments;
  va_start(arguments, format);
  mp_print_list(&sink, format, arguments);
  va_end(arguments);
  return !mp_sink_flush(&sink);
}

static void print_message(const char *kind, const char *format, va_list arguments) {
  MP_STDERR_SINK(sink);
  mp_print(&sink, "MemProfiler: %s", kind);
  mp_print_list(&sink, format, arguments);
  mp_print(&sink, "\n");
  mp_sink_flush(&sink);
}

#define DEFINE_MESSAGE(function, kind)                                                             \
  void function(const char *format, ...) {                                                         \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    print_message(kind, format, arguments);                                                        \
    va_end(arguments);                                                                             \
  }
DEFINE_MESSAGE(mp_error, "ERROR: ")
DEFINE_MESSAGE(mp_warning, "WARNING: ")
DEFINE_MESSAGE(mp_note, "")
