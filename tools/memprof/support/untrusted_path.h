// Opens a path that comes from a binary, a profile or a process. Every such path goes through here.
//
// Invariant: only a regular file is ever opened for reading, and the open never waits. A pipe or a
//            device is not opened at all, since opening one has effects.
// Invariant: no symbolic link and no ".." leads out of the given root.
#pragma once

// `root` is a descriptor of the folder that is "/" to the path's author, or AT_FDCWD for our own
// root. Returns a descriptor for reading, or -1. On success, `real_path`, unless NULL, receives the
// path within the root with links resolved. Free it with g_free().
int open_untrusted_path(int root, const char *path, char **real_path);

// Opens a file that is already located, as by O_PATH, if it is regular. `found` stays open.
int reopen_if_regular(int found);
