// Keeps the runtime from making a system call that the program's seccomp filters would punish.
//
// It has a copy of each filter that the program has installed through libc, and runs them before
// each call of ours. A filter of one thread is taken for all but the main thread.
//
// Ordering: a copy is filled, then linked with a releasing exchange that readers acquire.
// Context:  safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

struct sock_filter;
struct sock_fprog;
struct mp_filter;

MP_SHARED struct mp_filter *mp_filters; // NULL if there are none.

// On the main thread.
void mp_sandbox_start(void);

// Call before the kernel is given it, and then confirm or withdraw it. NULL if it is malformed.
struct mp_filter *mp_sandbox_add(const struct sock_fprog *program);
void mp_sandbox_confirm(struct mp_filter *filter, bool is_for_all_threads);
void mp_sandbox_withdraw(struct mp_filter *filter);

// For a filter that cannot be read. It is taken to allow what the loader needs, and little more.
void mp_sandbox_add_unknown(void);
struct mp_filter *mp_sandbox_add_strict(void);

// How many of the filters that are in force it has a copy of.
size_t mp_sandbox_filter_count(void);

// `arguments` may be NULL for zeros.
bool mp_sandbox_allows(long number, const long arguments[6]);

// The same for one filter of any process.
bool mp_filter_allows(const struct sock_filter *code, size_t length, long number,
                      const long arguments[6]);
