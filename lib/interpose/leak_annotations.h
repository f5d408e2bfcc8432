// Implements the functions of <sanitizer/lsan_interface.h>, by which a program says what is not a
// leak, or asks for a leak check.
//
// The linked runtime defines their names (linked/leak_interface.c). The preload runtime does not
// export them, since programs look for such names to learn whether they run under a sanitizer.
// Instead, weak references to them are bound directly, and only if a leak scan is wanted. That
// happens at start-up, or when a module that was loaded later first allocates.
#pragma once

#include "base/compiler.h"

// FUNCTION(result, name after __lsan_, parameters, arguments)
#define MP_LSAN_FUNCTIONS(FUNCTION)                                                                \
  FUNCTION(void, disable, (void), ())                                                              \
  FUNCTION(void, enable, (void), ())                                                               \
  FUNCTION(void, ignore_object, (const void *pointer), (pointer))                                  \
  FUNCTION(void, register_root_region, (const void *start, size_t size), (start, size))            \
  FUNCTION(void, unregister_root_region, (const void *start, size_t size), (start, size))          \
  FUNCTION(void, do_leak_check, (void), ())                                                        \
  FUNCTION(int, do_recoverable_leak_check, (void), ())

#define MP_DECLARE_LSAN_FUNCTION(result, name, parameters, arguments)                              \
  result mp_lsan_##name parameters;
MP_LSAN_FUNCTIONS(MP_DECLARE_LSAN_FUNCTION)

// Loads LeakSanitizer's settings and binds the weak references, where either is needed.
void mp_leak_annotations_start(void);
