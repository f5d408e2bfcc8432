// Tracks the working directory that the file actions of posix_spawn() give to the child, since a
// relative program name is looked up there. The actions are opaque, so the functions that add them
// are interposed.
//
// Ordering:  an entry is claimed by a compare-and-swap on its word in `owners`, which pairs with
//            the release store that freed it. Only the thread that owns the actions uses the entry.
#pragma once

#include <spawn.h>

// Returns a descriptor of that directory, which the caller must close, or AT_FDCWD if no change of
// directory is known.
int mp_spawn_folder_open(const posix_spawn_file_actions_t *actions);
