// LeakSanitizer's suppressions: lines of leak:PATTERN, and comments that begin with #.
//
// A pattern matches any part of a function's signature, a source file's path or a module's. A * in
// it is any text, a ^ at its start ties it to the start, and a $ at its end to the end.
#pragma once

#include "support/failure.h"

struct suppression {
  char *text;
  char *glob; // In which * is the only special character.
};

enum { SUPPRESSION_LIMIT = 10000 };

// Of suppression.
GArray *suppressions_new(void);

// An error names the line, and the file if there is one.
bool suppressions_add_text(GArray *suppressions, const char *text, size_t size, GError **error);
bool suppressions_add_file(GArray *suppressions, const char *path, GError **error);

// `text` may be NULL.
bool suppression_matches(const struct suppression *suppression, const char *text);
