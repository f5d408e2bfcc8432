// Makes clang link our runtime. The overlay is a copy of clang's resource folder, made of symbolic
// links, in which our runtime replaces LLVM's. A configuration file points clang at it.
#pragma once

#include "launch/compiler.h"

// `splits_accesses` is --reads-and-writes. Returns the path of the configuration file, which a
// shell will not split or expand.
char *overlay_prepare(const struct compiler *compiler, const char *runtime_folder,
                      bool splits_accesses, GError **error);

// A path to the library that LD_PRELOAD can hold: its own, or else a link in the cache.
char *preloadable_path(const char *folder, const char *name, GError **error);
