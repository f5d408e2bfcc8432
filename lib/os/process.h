// Facts about this process that are available before libc has started.
//
// Terms:     program image: a process between two execs.
#pragma once

#include "base/compiler.h"

// The program's arguments, ending in NULL.
char **mp_process_arguments(void);
// The program's environment, ending in NULL.
char **mp_process_environment(void);

// The value of an environment variable, or NULL if it is unset.
const char *mp_process_variable(const char *name);

// The last component of the first argument.
const char *mp_process_name(void);

int mp_process_id(void);

// The number of bits in user-space addresses, which depends on the kernel's configuration.
unsigned mp_process_address_bits(void);

// Looks up glibc's thread counters. Call once, before the two questions about threads.
void mp_process_start(void);
// Whether no second thread was ever started. False if that is unknown.
bool mp_process_has_never_had_threads(void);
// Whether exactly one thread exists now. False if that is unknown.
bool mp_process_has_one_thread(void);

// Reads a status file in /proc. Long lines are truncated, since the line of groups alone may have
// 700 KiB. Returns 0, or returns an errno value and leaves `text` empty.
enum { MP_STATUS_CAPACITY = 8 * 1024 };
int mp_status_read(int folder, const char *path, char text[MP_STATUS_CAPACITY]);

// Returns a number from the calling thread's status file, or 0. Not thread-safe.
uint64_t mp_process_status(const char *field);

// The same, from the text that the last such call has read, if there was one.
uint64_t mp_process_last_status(const char *field);
// Returns a number from the text of a status file, or 0.
uint64_t mp_status_number(const char *text, const char *field);

// Returns a non-zero number that is unique to this process and program image.
uint64_t mp_process_make_identity(void);

// In bytes; 0 if unknown.
uint64_t mp_process_resident_size(void);
uint64_t mp_process_peak_resident_size(void);

// Makes `path` absolute, using the working directory. Returns 0 or an errno value.
int mp_file_absolute_path(const char *path, char *absolute, size_t capacity);
