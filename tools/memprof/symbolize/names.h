// Function names for reading. Free both results with g_free().
#pragma once

// The whole demangled name, or a copy of `symbol` if it is not mangled or would pass 16 KiB.
char *full_name(const char *symbol);

// Without parameters, template arguments, ABI tags and the libraries' inline namespaces:
// std::vector<>::push_back.
char *short_name(const char *symbol);
