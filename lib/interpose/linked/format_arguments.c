#include "interpose/linked/format_arguments.h"

#include "base/bytes.h"
#include "interpose/linked/counting.h"
#include "loader/next_symbol.h"

#include <string.h>

static void count_string(const char *text, size_t limit, enum mp_direction direction) {
  MP_COUNT_RANGE(text, mp_min(MP_NEXT(strnlen)(text, limit) + 1, limit), direction);
}

// Moves to just after the next % that begins a conversion. Returns false at the end.
static bool find_conversion(const char **format) {
  while (*(*format = mp_text_find(*format, '%')) && *++*format == '%')
    ++*format;
  return **format;
}

// Returns the last letter of the length, or 0.
static char read_length(const char **format) {
  char length = 0;
  for (; mp_is_one_of(**format, "hlLqjzZt"); ++*format)
    length = (char)(length == 'l' && **format == 'l' ? 'L' : **format);
  return length;
}

// Returns SIZE_MAX for a negative argument, which means none.
static size_t read_amount(const char **format, va_list *arguments) {
  if (**format != '*')
    return mp_text_read_decimal(format);
  ++*format;
  int amount = va_arg(*arguments, int);
  return amount < 0 ? SIZE_MAX : (size_t)amount;
}

static bool count_printed_conversion(const char **format, va_list *arguments) {
  while (mp_is_one_of(**format, "#0- +'I"))
    ++*format;
  read_amount(format, arguments);
  size_t precision = **format == '.' ? (++*format, read_amount(format, arguments)) : SIZE_MAX;
  char length = read_length(format), conversion = **format;
  if (conversion == 's' && !length)
    count_string(va_arg(*arguments, const char *), precision, MP_READ);
  else if (mp_is_one_of(conversion, "eEfFgGaA") && (length == 'L' || length == 'q'))
    (void)va_arg(*arguments, long double); // NOLINT(bugprone-branch-clone): the types differ.
  else if (mp_is_one_of(conversion, "eEfFgGaA"))
    (void)va_arg(*arguments, double);
  else if (mp_is_one_of(conversion, "diouxXbBcCsSpn"))
    (void)va_arg(*arguments, long); // Integers and pointers all take one word.
  else
    return conversion == 'm';
  return true;
}

void mp_count_printed(const char *format, va_list arguments) {
  if (!format)
    return;
  count_string(format, SIZE_MAX, MP_READ);
  va_list rest;
  va_copy(rest, arguments);
  while (find_conversion(&format) && count_printed_conversion(&format, &rest)) {
  }
  va_end(rest);
}

// Returns how many assignments this conversion made, or -1 if it is unknown.
static int count_scanned_conversion(const char **format, va_list *arguments) {
  bool assigns = **format != '*';
  *format += !assigns;
  size_t width = mp_text_read_decimal(format);
  bool allocates = **format == 'm';
  *format += allocates;
  char length = read_length(format), conversion = **format;
  if (!mp_is_one_of(conversion, "diouxXbeEfFgGaApncs["))
    return -1;
  if (conversion == '[') {
    *format += (*format)[1] == '^' ? 2 : 1;
    *format = mp_text_find(*format + (**format == ']'), ']');
  }
  if (!assigns)
    return 0;
  const char *target = va_arg(*arguments, const char *);
  if (allocates)
    target = *(const char *const *)target;
  if (mp_is_one_of(conversion, "s[") && !length)
    count_string(target, SIZE_MAX, MP_WRITE);
  else
    MP_COUNT_WRITE(target, conversion == 'c' ? mp_max(width, 1) : 1);
  return conversion != 'n';
}

void mp_count_scanned(const char *format, va_list arguments, int assigned) {
  count_string(format, SIZE_MAX, MP_READ);
  va_list rest;
  va_copy(rest, arguments);
  for (int made = 0; made >= 0 && assigned > 0 && find_conversion(&format); assigned -= made)
    made = count_scanned_conversion(&format, &rest);
  va_end(rest);
}
