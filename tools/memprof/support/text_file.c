#include "support/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool read_lines(const char *text, size_t size, line_reader *read_line, void *context,
                GError **error) {
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  // Windows PowerShell and Notepad's "Unicode" save UTF-16, with a byte order mark.
  const bool is_utf16 = size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2));
  size_t converted_size;
  g_autofree char *converted =
      is_utf16 ? g_convert(text, (gssize)size, "UTF-8", "UTF-16", NULL, &converted_size, NULL)
               : NULL;
  if (converted)
    text = converted, size = converted_size;
  if (size && memchr(text, '\0', size))
    return FAILURE(error, "it has zero bytes; save it as UTF-8");
  g_autoptr(GString) spaced = g_string_new_len(text, (gssize)size);
  g_string_replace(spaced, "\xc2\xa0", " ", 0); // No-break spaces come with text from web pages.
  const char *whole = spaced->str;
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
