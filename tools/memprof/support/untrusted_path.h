// Opens a path that comes from a binary, a profile or a process. Every such path goes through here.
//
// Invariant: only a regular file is ever opened for reading, and the open never waits. A pipe or a
//            device is not opened at all, since opening one has effects.
// Invariant: no symbolic link and no ".." leads out of the given root.
#pragma once

// `root` is a descriptor of the folder that the path's author sees as "/", or AT_FDCWD for our own.
// Returns a descriptor for reading, or -1. If it succeeds and `real_path` is not NULL, that gets
// the path within the root without links; free it with g_free().
int open_untrusted_path(int root, const char *path, char **real_path);

// The same checks, for a file that is already found, as by O_PATH. `found` stays open.
int reopen_if_regular(int found);
