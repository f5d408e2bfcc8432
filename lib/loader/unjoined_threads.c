#include "loader/unjoined_threads.h"

#include "loader/loaded_objects.h"
#include "os/mapping.h"
#include "os/process.h"

#include <limits.h>

// Linux has no more thread ids, so a longer list must be a cycle.
enum { THREAD_LIMIT = 1 << 22 };

struct field {
  uint32_t bits, count, offset;
};

static bool visit_list(uintptr_t head, const struct field *link, const struct field *id,
                       void (*visit)(void *, uintptr_t), void *context) {
  uintptr_t entry = MP_LOAD(*(const uintptr_t *)head);
  for (size_t seen = 0; entry != head; seen++) {
    const int32_t *thread_id = (const int32_t *)(entry - link->offset + id->offset);
    if (seen == THREAD_LIMIT || !mp_is_readable(entry) || !mp_is_readable((uintptr_t)thread_id))
      return false;
    if (!MP_LOAD(*thread_id)) // The kernel, or glibc from 2.43 on, clears it as the thread ends.
      visit(context, entry - link->offset);
    entry = MP_LOAD(*(const uintptr_t *)entry);
  }
  return true;
}

bool mp_for_each_unjoined_thread(void (*visit)(void *context, uintptr_t thread), void *context) {
  if (mp_process_has_never_had_threads())
    return true;
  const uintptr_t *loader = mp_libc_symbol("__nptl_rtld_global");
  const struct field *made = mp_libc_symbol("_thread_db_rtld_global__dl_stack_used"),
                     *link = mp_libc_symbol("_thread_db_pthread_list"),
                     *id = mp_libc_symbol("_thread_db_pthread_tid");
  return loader && *loader && made && link && id && link->bits == 2 * sizeof(void *) * CHAR_BIT &&
         id->bits == sizeof(int32_t) * CHAR_BIT &&
         visit_list(*loader + made->offset, link, id, visit, context);
}

static void count_thread(void *count, uintptr_t thread) { (void)thread, ++*(uint64_t *)count; }

bool mp_count_unjoined_threads(uint64_t *count) {
  *count = 0;
  return mp_for_each_unjoined_thread(count_thread, count);
}
