#include "interpose/attached/thread_table.h"

#include "os/system_call.h"

#include <sys/mman.h>

MP_SHARED char __stop_memprof_thread_variables[]; // The linker defines it.

struct mp_thread_table mp_thread_table;
static struct mp_attached_thread overflow;

bool mp_thread_table_start(void) {
  MP_SYSTEM(madvise, &mp_thread_table, sizeof mp_thread_table, MADV_NOHUGEPAGE);
  return (uintptr_t)__stop_memprof_thread_variables - (uintptr_t)__start_memprof_thread_variables <=
             sizeof overflow.variables &&
         !MP_SYSTEM(madvise, &mp_thread_table, sizeof mp_thread_table, MADV_WIPEONFORK);
}

MP_INLINE struct mp_attached_thread *find(uint32_t number, uintptr_t pointer) {
  while (number && mp_thread_table.threads[number - 1].pointer != pointer)
    number = mp_thread_table.threads[number - 1].next;
  return number ? &mp_thread_table.threads[number - 1] : NULL;
}

// A signal handler may add the same thread meanwhile, so a changed chain is searched again.
MP_COLD static struct mp_attached_thread *add(uint32_t *chain, uint32_t first, uintptr_t pointer) {
  const uint32_t index = MP_LOAD(mp_thread_table.count) > MP_ATTACHED_THREAD_CAPACITY
                             ? MP_ATTACHED_THREAD_CAPACITY
                             : MP_FETCH_ADD(mp_thread_table.count, 1);
  if (index >= MP_ATTACHED_THREAD_CAPACITY)
    return &overflow;
  struct mp_attached_thread *added = &mp_thread_table.threads[index], *found = NULL;
  added->pointer = pointer;
  do
    added->next = first;
  while (!MP_COMPARE_EXCHANGE(*chain, first, index + 1) && !(found = find(first, pointer)));
  return found ?: added;
}

char *mp_thread_variables(void) {
  const uintptr_t pointer = (uintptr_t)mp_thread_pointer();
  uint32_t *chain =
      &mp_thread_table.chains[pointer * MP_HASH_MULTIPLIER >> (64 - MP_THREAD_CHAIN_BITS)];
  const uint32_t first = MP_ACQUIRE(*chain);
  return (find(first, pointer) ?: add(chain, first, pointer))->variables;
}
