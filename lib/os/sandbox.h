// Keeps the runtime from making a system call that the program's seccomp filters forbid, since a
// filter may kill the process for it.
//
// This module keeps a copy of each filter that the program installs through libc, and interprets
// the copies before each of our calls. Threads inherit filters from their creators, which we do not
// track. So every thread but the main one obeys all filters. The main thread obeys only those that
// it installed itself, and those installed for all threads.
//
// Ordering:  a copy is filled, then published with a release exchange that readers acquire.
// Context:   safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

struct sock_filter;
struct sock_fprog;
struct mp_filter;

MP_SHARED struct mp_filter *mp_filters; // The newest filter, or NULL if there is none.

// Call once, on the main thread.
void mp_sandbox_start(void);

// Copies a filter that the program is about to install. Confirm or withdraw the copy once the
// kernel has answered. Returns NULL if the filter is malformed or memory runs out.
struct mp_filter *mp_sandbox_add(const struct sock_fprog *program);

// The kernel has accepted the filter. `is_for_all_threads` is SECCOMP_FILTER_FLAG_TSYNC.
void mp_sandbox_confirm(struct mp_filter *filter, bool is_for_all_threads);

// The kernel has refused the filter. `filter` may be NULL.
void mp_sandbox_withdraw(struct mp_filter *filter);

// Records a filter that cannot be read. It is assumed to allow only the MP_BASIC calls of
// os/call_table.def, which are little more than the loader needs.
void mp_sandbox_add_unknown(void);

// Like mp_sandbox_add(), for seccomp's strict mode.
struct mp_filter *mp_sandbox_add_strict(void);

// The number of known filters that are in force.
size_t mp_sandbox_filter_count(void);

// Whether all filters let this thread make the call. `arguments` may be NULL for zeros.
bool mp_sandbox_allows(long number, const long arguments[6]);

// Whether one BPF program, from any process, allows the call.
bool mp_filter_allows(const struct sock_filter *code, size_t length, long number,
                      const long arguments[6]);
