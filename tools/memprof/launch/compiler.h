// What `memprof flags` needs to know about a compiler, found by running it.
#pragma once

#include "support/failure.h"

struct compiler {
  char *resource_folder;
  bool adds_build_id;
};

// `command` may hold several words, as $CC does. Fails unless it is a clang that we support.
bool compiler_inspect(char **command, struct compiler *compiler, GError **error);
