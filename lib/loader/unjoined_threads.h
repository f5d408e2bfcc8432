// Finds threads that have ended but were never joined. glibc cannot reuse their stacks.
//
// It reads glibc's list of threads as a debugger does, by the offsets published for libthread_db.
//
// Context: takes no lock, and checks each read, since the list may be changing.
#pragma once

#include "base/compiler.h"

struct mp_thread_list {
  uintptr_t head;                // 0 if this glibc does not publish it.
  size_t link_offset, id_offset; // In a thread's descriptor.
};

// Returns this process's list.
struct mp_thread_list mp_thread_list_find(void);

// Calls `visit` with each such thread's descriptor. Returns false if the list is unreadable.
bool mp_for_each_unjoined_thread(struct mp_word_source memory, const struct mp_thread_list *list,
                                 void (*visit)(void *context, uintptr_t thread), void *context);

// For this process. Returns false if the list is unreadable.
bool mp_count_unjoined_threads(uint64_t *count);

// Reads this process's own memory, and asks the kernel before each read.
struct mp_word_source mp_own_words(void);
