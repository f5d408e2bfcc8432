#include "support/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool read_lines(const char *text, size_t size, line_reader *read_line, void *context,
                GError **error) {
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  if (size && memchr(text, '\0', size))
    return FAILURE(error, "it has zero bytes; save it as UTF-8");
  g_autofree char *whole = g_strndup(text, size);
  const char *at = whole + (g_str_has_prefix(whole, byte_order_mark) ? strlen(byte_order_mark) : 0);
  for (size_t number = 1; *at; number++) {
    size_t length = strcspn(at, "\r\n");
    g_autofree char *line = g_strndup(at, length);
    if (!read_line(context, line, error)) {
      g_prefix_error(error, "line %zu: ", number);
      return false;
    }
    at += length + (at[length] != '\0') + (at[length] == '\r' && at[length + 1] == '\n');
  }
  return true;
}

bool read_lines_of_file(const char *path, line_reader *read_line, void *context, GError **error) {
  g_autofree char *text = g_malloc(TEXT_FILE_LIMIT + 1);
  FILE *file = fopen(path, "re");
  const size_t size = file ? fread(text, 1, TEXT_FILE_LIMIT + 1, file) : 0;
  const bool is_read = !file || ferror(file)    ? FAILURE(error, "%s", g_strerror(errno))
                       : size > TEXT_FILE_LIMIT ? FAILURE(error, "larger than 1 MiB")
                                                : read_lines(text, size, read_line, context, error);
  if (file)
    fclose(file);
  return is_read;
}
