// Learns from an image alone what a runtime would tell the leak scan about threads: the size of
// their descriptors and thread-local variables, and where glibc lists those that have ended.
//
// Invariant: an error makes more memory a root, and never less.
#pragma once

#include "image/stored.h"

// All zeros if the main thread cannot be told, which makes heap/roots.h guess.
struct mp_thread_layout find_thread_layout(const struct stored_image *stored);

// Lists as missing each thread's stack, living or ended, for which a core has only zeros. gcore
// writes those for a mapping with a guard page inside it, which glibc's stacks have from 2.42 on.
void find_blank_stacks(struct stored_image *stored);

// False if no module calls makecontext(). A fiber's stack may be an array on a thread's stack, and
// the calls of the thread itself then wait below the stack pointer.
bool may_have_fibers(const struct stored_image *stored);

// Finds the thread pointers of the threads that a pause has left waiting, and sets
// `lacks_only_registers` if it finds them all. It takes glibc 2.34 or later.
void locate_waiting_threads(struct stored_image *stored);
