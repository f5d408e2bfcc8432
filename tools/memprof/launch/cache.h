// The folder in which `memprof flags` keeps what a compiler needs.
//
// Invariant: a place's name is a hash of all that decides its contents, and every step of making
//            it is atomic and can be repeated. So any number of builds may make it at once, and
//            one that was partly deleted heals.
#pragma once

#include "support/failure.h"

// The path of a folder, which is made. A shell will not split or expand it.
char *cache_place(const char *inputs, GError **error);

bool cache_make_folder(const char *path, GError **error);
bool cache_make_link(const char *target, const char *path, GError **error);
bool cache_make_file(const char *path, const char *contents, GError **error);
