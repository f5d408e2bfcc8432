#include "loader/unjoined_threads.h"

#include "loader/loaded_objects.h"
#include "os/process.h"

#include <limits.h>

// Linux has no more thread ids, so a longer list must be a cycle.
enum { THREAD_LIMIT = 1 << 22 };

struct field {
  uint32_t bits, count, offset;
};

struct mp_thread_list mp_thread_list_find(void) {
  const uintptr_t *loader = mp_libc_symbol("__nptl_rtld_global");
  const struct field *made = mp_libc_symbol("_thread_db_rtld_global__dl_stack_used"),
                     *link = mp_libc_symbol("_thread_db_pthread_list"),
                     *id = mp_libc_symbol("_thread_db_pthread_tid");
  return loader && *loader && made && link && id && link->bits == 2 * sizeof(void *) * CHAR_BIT &&
                 id->bits == sizeof(int32_t) * CHAR_BIT
             ? (struct mp_thread_list){*loader + made->offset, link->offset, id->offset}
             : (struct mp_thread_list){0, 0, 0};
}

bool mp_for_each_unjoined_thread(struct mp_word_source memory, const struct mp_thread_list *list,
                                 void (*visit)(void *context, uintptr_t thread), void *context) {
  uintptr_t entry = list->head, word;
  for (size_t seen = 0; entry && seen < THREAD_LIMIT; seen++) {
    if ((entry = mp_word_at(memory, entry)) == list->head)
      return true;
    const uintptr_t descriptor = entry - list->link_offset, id = descriptor + list->id_offset;
    if (!entry || !memory.read(memory.context, mp_round_down(id, sizeof word), &word))
      return false;
    // The kernel, or glibc from 2.43 on, clears the id as the thread ends.
    if (!(uint32_t)(word >> id % sizeof word * CHAR_BIT))
      visit(context, descriptor);
  }
  return false;
}

static void count_thread(void *count, uintptr_t thread) { (void)thread, ++*(uint64_t *)count; }

bool mp_count_unjoined_threads(uint64_t *count) {
  *count = 0;
  if (mp_process_has_never_had_threads())
    return true;
  const struct mp_thread_list list = mp_thread_list_find();
  return mp_for_each_unjoined_thread(mp_own_words(), &list, count_thread, count);
}
