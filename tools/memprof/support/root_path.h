// Converts a path that /proc shows for a process into the path that the process itself would use.
// After a chroot(), the kernel still shows the process's paths as seen from our root.
#pragma once

// `root` is a descriptor of the process's root folder. Returns the rest of `path` after that
// folder's own path, or all of `path` if it is not inside the folder.
const char *path_inside_root(int root, const char *path);
