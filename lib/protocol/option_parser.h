// Parses option text in the syntax of LLVM's sanitizers into a struct described by a table.
//
// It also accepts what people write in files: a byte order mark, CRLF, comments that begin with
// `#`, any letter case in names and keywords, and spaces around `=`.
//
// Ownership: text values are copied into the arena.
// Context:   start-up, before libc is ready.
#pragma once

#include "base/arena.h"

enum mp_option_kind {
  MP_OPTION_KIND_flag,
  MP_OPTION_KIND_handling, // A flag that also takes 2 and "exclusive", which mean yes.
  MP_OPTION_KIND_number,
  MP_OPTION_KIND_signal,
  MP_OPTION_KIND_text,
};

typedef bool mp_option_flag;
typedef bool mp_option_handling;
typedef int64_t mp_option_number;
typedef int64_t mp_option_signal;
typedef const char *mp_option_text;

#define MP_OPTION_NO_FIELD SIZE_MAX

struct mp_option {
  const char *name;
  enum mp_option_kind kind;
  size_t offset; // In the struct of values, or MP_OPTION_NO_FIELD to check and discard the value.
  int64_t least, most;
};

enum { MP_OPTION_FILE_LIMIT = 1 << 20, MP_OPTION_INCLUDE_DEPTH_LIMIT = 16 };

struct mp_option_parser {
  const struct mp_option *options;
  size_t option_count;
  void *values;
  struct mp_arena *arena;
  // Called for each option name that is not in the table.
  void (*unknown)(const char *name, const char *origin);
  // Returns 0 or an errno value, as mp_file_read() does.
  int (*read_file)(const char *path, char *text, size_t capacity, size_t *size);
  unsigned files_read;
  unsigned depth;
  char error[512];
};

// `origin` names the source of the text, for messages. At the first mistake, fills in the parser's
// `error` and returns false.
bool mp_options_parse(struct mp_option_parser *parser, const char *text, const char *origin);
