// Files of one entry a line, as people save them: with a byte order mark, and any line ends.
#pragma once

#include "support/failure.h"

enum { TEXT_FILE_LIMIT = 1 << 20 };

// It may change `line`, which has no line end.
typedef bool line_reader(void *context, char *line, GError **error);

// An error names the line.
bool read_lines(const char *text, size_t size, line_reader *read_line, void *context,
                GError **error);
bool read_lines_of_file(const char *path, line_reader *read_line, void *context, GError **error);
