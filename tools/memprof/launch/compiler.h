// What `memprof flags` needs to know about a compiler, found by running it.
#pragma once

#include "support/failure.h"

struct compiler {
  char **command;
  int version;
  char *resource_folder;
  const char *processor; // The target processor.
  bool has_tagged_pointers;
  bool adds_build_id;
};

// `command` may hold several words, as $CC does. Fails unless it is a clang that we support.
bool compiler_inspect(char **command, struct compiler *compiler, GError **error);

// The path of one of LLVM's programs in the compiler's own version, or NULL.
char *compiler_companion(const struct compiler *compiler, const char *name);

// The prefix that restricts a flag in a configuration file to linking. clang has one from 20 on.
static inline const char *compiler_link_only(const struct compiler *compiler) {
  return compiler->version >= 20 ? "$" : "";
}
