// The functions of memprof-rt that a program may call. They are declared as in clang's
// <sanitizer/memprof_interface.h>, for programs that are built without that header.
#ifndef MEMPROF_MEMPROF_H
#define MEMPROF_MEMPROF_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// Writes a profile of everything since start-up, replacing the previous one. Returns 0 on success.
// Safe in a signal handler.
int __memprof_profile_dump(void);

// Does nothing, since no file is held open and every snapshot is complete.
void __memprof_profile_reset(void);

// Prints allocation totals on stderr.
void __memprof_print_accumulated_stats(void);

// Report memory accesses that the compiler cannot instrument. Only the linked runtime has these.
void __memprof_record_access(const volatile void *address);
void __memprof_record_access_range(const volatile void *address, size_t size);

// A program may define this to return options that MEMPROF_OPTIONS then overrides.
const char *__memprof_default_options(void);

#ifdef __cplusplus
}
#endif

#endif
