// Knows to which folder the file actions of posix_spawn() change, since a relative program name is
// found from there. The actions are opaque, so this stands in for the functions that add them.
//
// Ordering: an entry is claimed by an exchange on its word in `owners`, which acquires the store
//           that released it. Only the owner of those actions uses the rest.
#pragma once

#include <spawn.h>

// A descriptor for the caller to close, or AT_FDCWD if no change of folder is known.
int mp_spawn_folder_open(const posix_spawn_file_actions_t *actions);
