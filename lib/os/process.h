// Facts about this process that are available before libc has started.
#pragma once

#include "base/compiler.h"

// Both lists end in NULL.
char **mp_process_arguments(void);
char **mp_process_environment(void);

// Returns NULL if it is unset.
const char *mp_process_variable(const char *name);

// The last component of the first argument.
const char *mp_process_name(void);

int mp_process_id(void);

// How wide the kernel has made addresses.
unsigned mp_process_address_bits(void);

// Once, before the other two, which are false where they cannot tell.
void mp_process_start(void);
bool mp_process_has_never_had_threads(void);
bool mp_process_has_one_thread(void);

// Reads a status file in /proc, and keeps only the start of each line: that of the groups alone may
// have 700 KiB. Returns 0, or an errno value and an empty text.
enum { MP_STATUS_CAPACITY = 8 * 1024 };
int mp_status_read(int folder, const char *path, char text[MP_STATUS_CAPACITY]);

// A number from /proc/PID/status, or 0. The first is for this process, and one thread at a time.
uint64_t mp_process_status(const char *field);
uint64_t mp_status_number(const char *text, const char *field);

// A number, not zero, that no other process or image has.
uint64_t mp_process_make_identity(void);

// In bytes; 0 if unknown.
uint64_t mp_process_resident_size(void);
uint64_t mp_process_peak_resident_size(void);
