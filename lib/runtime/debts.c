#include "runtime/debts.h"

#include "common/mapping.h"
#include "common/process.h"
#include "common/system_call.h"
#include "recorder/thread.h"
#include "runtime/holder.h"
#include "runtime/options.h"

#include <linux/futex.h>
#include <sys/mman.h>

enum { PLACES = 4096, PARENT_PLACES = 512, BIRTH_MILLISECONDS = 500 };

struct debt {
  struct memprof_owed owed;
  uint64_t parent;
};

static struct table {
  uint64_t used;                  // Places from here on have never been claimed.
  uint32_t unborn[PARENT_PLACES]; // Futexes, by the parent's identity: forks with no ledger yet.
  struct debt debts[PLACES];
} *table;
static struct debt own, *claimed;
static bool is_incurred;

static uint32_t *unborn_of(uint64_t parent) {
  return table ? &table->unborn[parent / 2 % PARENT_PLACES] : NULL;
}

void mp_debts_prepare(void) {
  struct table *none = NULL;
  const long start = MP_ACQUIRE(table)
                         ? -1
                         : MP_SYSTEM(mmap, NULL, sizeof *table, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (!mp_system_failed(start) && !MP_COMPARE_EXCHANGE(table, none, (struct table *)start))
    mp_unmap((void *)start, sizeof *table);
  if (table && mp_holder_is_there())
    MP_FETCH_ADD(*unborn_of(own.owed.identity), 1);
}

// A fork that failed is waited for once.
void mp_debts_await_forks(void) {
  uint32_t *unborn = unborn_of(own.owed.identity);
  const struct timespec patience = {0, BIRTH_MILLISECONDS * 1000L * 1000};
  for (uint32_t count; unborn && (count = MP_ACQUIRE(*unborn)) && mp_holder_is_there();) {
    const long result = MP_SYSTEM(futex, unborn, FUTEX_WAIT, count, &patience);
    if (result && result != -EAGAIN)
      MP_STORE(*unborn, 0);
  }
}

void mp_debts_after_fork(uint64_t parent, uint64_t identity) {
  uint32_t *unborn = unborn_of(parent), count = unborn ? MP_LOAD(*unborn) : 0;
  while (count && !MP_COMPARE_EXCHANGE(*unborn, count, count - 1)) {
  }
  if (count)
    MP_SYSTEM(futex, unborn, FUTEX_WAKE, INT_MAX);
  own = (struct debt){{identity, (uint64_t)mp_process_id()}, parent};
  claimed = NULL;
  is_incurred = false;
}

void mp_debts_incur(void) {
  if (!table || !own.parent || MP_LOAD(is_incurred) || MP_EXCHANGE(is_incurred, true))
    return;
  for (size_t place = 0; place < PLACES; place++) {
    struct debt *debt = &table->debts[place];
    uint64_t none = 0, used = MP_LOAD(table->used);
    if (MP_LOAD(debt->owed.identity) ||
        !MP_COMPARE_EXCHANGE(debt->owed.identity, none, own.owed.identity))
      continue;
    while (used <= place && !MP_COMPARE_EXCHANGE(table->used, used, place + 1)) {
    }
    debt->owed.process_id = own.owed.process_id;
    MP_RELEASE(debt->parent, own.parent);
    MP_RELEASE(claimed, debt);
    return;
  }
}

void mp_debts_settle(void) {
  struct debt *debt = MP_EXCHANGE(claimed, NULL);
  if (!debt)
    return;
  MP_STORE(debt->parent, 0);
  MP_RELEASE(debt->owed.identity, 0);
}

static uint32_t *await_child(int child) {
  struct mp_ledger *ledger = mp_current_ledger();
  if (!ledger || !mp_options.follow_children || !mp_options.dump_at_exit)
    return NULL;
  for (size_t place = 0; place < MP_AWAITED_CAPACITY; place++) {
    uint32_t none = 0, *id = &ledger->view.header->awaited[place];
    if (!MP_LOAD(*id) && MP_COMPARE_EXCHANGE(*id, none, (uint32_t)child))
      return id;
  }
  return NULL;
}

// Without the tool, nobody could tell a child that is unseen from one that allocates nothing.
uint32_t *mp_debts_note_start(int child) {
  return mp_holder_is_there() ? await_child(child) : NULL;
}

void mp_debts_note_kill(int child) { await_child(child); }

void mp_debts_list(struct mp_ledger_header *header) {
  uint32_t count = 0;
  for (size_t place = 0;
       table && place < mp_min(MP_LOAD(table->used), PLACES) && count < MP_OWED_CAPACITY; place++)
    if (MP_ACQUIRE(table->debts[place].parent) == header->run.identity)
      header->owed[count++] = table->debts[place].owed;
  for (size_t place = 0;
       !mp_holder_is_there() && place < MP_AWAITED_CAPACITY && count < MP_OWED_CAPACITY; place++)
    if (MP_LOAD(header->awaited[place]))
      header->owed[count++] = (struct memprof_owed){0, MP_LOAD(header->awaited[place])};
  MP_RELEASE(header->owed_count, count);
}
