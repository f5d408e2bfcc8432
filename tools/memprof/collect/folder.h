// Opens the output folder by its path, anew for each use, since the command may remove it, rename
// it or make it again.
//
// Invariant: no symbolic link is followed. The path had none when the recording began, so a process
//            that puts one there cannot direct the tool's files elsewhere.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <unistd.h>

typedef int folder_descriptor;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(folder_descriptor, close, -1)

// `path` is absolute. With `makes_missing`, folders that do not exist are created. Returns an
// O_PATH descriptor, or -1 with errno set.
folder_descriptor folder_open(const char *path, bool makes_missing);
