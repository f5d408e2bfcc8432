// Spells the names of types as people write them. gcc, clang and the demangler each have their own
// spelling, and libstdc++ and libc++ their own inline namespaces. All give one result here:
//
//   std::__1::vector<const Point*, std::__1::allocator<Point const*> >  std::vector<const Point *>
//   std::__cxx11::basic_string<char, std::char_traits<char>, ...>       std::string
//   (anonymous namespace)::Grid<long unsigned int, 4UL>                 Grid<unsigned long, 4>
//
// Invariant: each result is printable and interned (support/text.h), whatever the input holds.
// Limits:    a name of over 16 KiB, or with arguments over 64 deep, is cut and ends in "...".
// Threads:   thread-safe.
#pragma once

const char *type_spelling(const char *name);

// `name`, a result of type_spelling(), without any template arguments.
const char *without_template_arguments(const char *name);
