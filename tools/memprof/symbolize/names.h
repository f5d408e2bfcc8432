// Demangles C++ and Rust symbols for display. Free the results with g_free().
#pragma once

// The whole demangled name, or a copy of `symbol` if it is not mangled or would pass 16 KiB.
char *full_name(const char *symbol);

// The name without parameters, template arguments, ABI tags and the standard libraries' inline
// namespaces, such as std::vector<>::push_back.
char *short_name(const char *symbol);
