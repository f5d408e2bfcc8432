#include "runtime/missed_calls.h"

#include "recorder/thread.h"

bool mp_malloc_is_foreign, mp_has_missed_calls;

static void update_flag(void) {
  struct mp_ledger *ledger = mp_current_ledger();
  uint64_t *flags = ledger ? &ledger->view.header->run.flags : &(uint64_t){0};
  __atomic_fetch_and(flags, ~(uint64_t)MEMPROF_RUN_FOREIGN_ALLOCATOR, __ATOMIC_SEQ_CST);
  if (MP_LOAD(mp_has_missed_calls))
    __atomic_fetch_or(flags, MEMPROF_RUN_FOREIGN_ALLOCATOR, __ATOMIC_SEQ_CST);
}

MP_COLD void mp_note_malloc_reached(void) {
  if (MP_EXCHANGE(mp_malloc_is_foreign, false))
    update_flag();
}

MP_COLD void mp_note_missed_calls(void) {
  if (!MP_LOAD(mp_has_missed_calls) && !MP_EXCHANGE(mp_has_missed_calls, true))
    update_flag();
}
