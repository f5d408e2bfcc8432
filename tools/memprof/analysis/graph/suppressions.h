// Parses and matches LeakSanitizer's suppression files: lines of leak:PATTERN, and comments that
// begin with #.
//
// A pattern matches any part of a function's signature, a source file's path or a module's path. In
// a pattern, * matches any text, a leading ^ anchors it to the start, and a trailing $ to the end.
#pragma once

#include "support/failure.h"

struct suppression {
  char *text;
  size_t length;
};

enum { SUPPRESSION_LIMIT = 10000 };

// An empty array of suppression.
GArray *suppressions_new(void);

// An error names the line, and the file if there is one.
bool suppressions_add_text(GArray *suppressions, const char *text, size_t size, GError **error);
bool suppressions_add_file(GArray *suppressions, const char *path, GError **error);

// The suppressions that a process has stored in its profile. The texts are printable and interned.
struct stored_suppressions {
  GArray *patterns;
  const char *off_by;  // What turned leak checking off, so that all is suppressed; or NULL.
  const char *mistake; // The first file or line that could not be read, and why; or NULL.
};

// Skips the lines that have mistakes, since the run is over. Unref `patterns` afterwards.
struct stored_suppressions suppressions_from_profile(const char *text);

// `text` may be NULL.
bool suppression_matches(const struct suppression *suppression, const char *text);
