// The cache folder, in which `memprof flags` keeps the files that a compiler needs.
//
// Invariant: a subfolder's name is a hash of everything that determines its contents, and every
//            step of making it is atomic and repeatable. So builds may make it concurrently, and a
//            partly deleted one is repaired.
#pragma once

#include "support/failure.h"

// Makes the subfolder for `inputs`, and returns a path that a shell will not split or expand.
char *cache_place(const char *inputs, GError **error);

bool cache_make_folder(const char *path, GError **error);
bool cache_make_link(const char *target, const char *path, GError **error);
bool cache_make_file(const char *path, const char *contents, GError **error);
