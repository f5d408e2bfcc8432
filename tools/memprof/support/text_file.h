// Reads text files of one entry a line, accepting a byte order mark and any style of line end.
#pragma once

#include "support/failure.h"

enum { TEXT_FILE_LIMIT = 1 << 20 };

// Called for each line, without its line end. It may change `line`.
typedef bool line_reader(void *context, char *line, GError **error);

// Stops at the first error, and prefixes its message with the line number.
bool read_lines(const char *text, size_t size, line_reader *read_line, void *context,
                GError **error);
bool read_lines_of_file(const char *path, line_reader *read_line, void *context, GError **error);
