#include "runtime/missing_processes.h"

#include "base/bytes.h"
#include "loader/fingerprint.h"
#include "loader/loadable.h"
#include "os/mapping.h"
#include "os/process.h"
#include "os/system_call.h"
#include "recorder/thread.h"
#include "runtime/collector_client.h"
#include "runtime/options.h"
#include "runtime/start.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { PLACES = 4096, PARENT_PLACES = 512, END_PLACES = 1024, BIRTH_MILLISECONDS = 500 };

struct debt {
  struct memprof_owed missing;
  uint64_t parent;
};

static struct table {
  uint64_t used;                   // Places from here on have never been claimed.
  uint32_t unborn[PARENT_PLACES];  // Futexes, by the parent's identity: forks with no ledger yet.
  uint32_t plain_ends[END_PLACES]; // Process ids, each at its remainder.
  struct debt debts[PLACES];
} *table;
static struct debt own, *claimed;
static bool is_incurred, has_unknown_child;
static uint64_t first_settings; // A hash of our variables at start-up.

// Ordering: `faults` is stored before the increment of `left`, which mp_missing_before_reaping()
//           acquires.
static struct {
  uint64_t entered, left; // Calls that may reap a child.
  uint64_t faults;        // Of all the children that were reaped when the last of those returned.
} reaping;

// Every process has some page faults, which the kernel adds to the parent's total as it is reaped.
static uint64_t faults_of_children(void) {
  struct rusage usage = {.ru_minflt = 0};
  MP_SYSTEM(getrusage, RUSAGE_CHILDREN, &usage);
  return (uint64_t)usage.ru_minflt;
}

static uint32_t *unborn_of(uint64_t parent) {
  return table ? &table->unborn[parent / 2 % PARENT_PLACES] : NULL;
}

static uint64_t hash_of_settings(char *const *variables) {
  static const char *const names[] = {"MEMPROF_OPTIONS", MP_COLLECTOR_VARIABLE};
  uint64_t hash = 0;
  for (size_t index = 0; index < MP_COUNT(names); index++) {
    char *const *entry = mp_environment_find(variables, names[index]);
    if (entry)
      hash = mp_hash_bytes(hash, *entry, mp_text_length(*entry));
  }
  return hash;
}

void mp_missing_share(void) {
  struct table *none = NULL;
  const long start = MP_ACQUIRE(table)
                         ? -1
                         : MP_SYSTEM(mmap, NULL, sizeof *table, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (!mp_system_failed(start))
    mp_map_keep_unlocked((void *)start, sizeof *table);
  if (!mp_system_failed(start) && !MP_COMPARE_EXCHANGE(table, none, (struct table *)start))
    mp_unmap((void *)start, sizeof *table);
}

void mp_missing_prepare(void) {
  mp_missing_share();
  if (table && mp_collector_is_running())
    MP_FETCH_ADD(*unborn_of(own.missing.identity), 1);
}

// A fork that failed is waited for once.
void mp_missing_await_forks(void) {
  uint32_t *unborn = unborn_of(own.missing.identity);
  const struct timespec patience = {0, BIRTH_MILLISECONDS * 1000L * 1000};
  for (uint32_t count; unborn && (count = MP_ACQUIRE(*unborn)) && mp_collector_is_running();) {
    const long result = MP_SYSTEM(futex, unborn, FUTEX_WAIT, count, &patience);
    if (result && result != -EAGAIN)
      MP_STORE(*unborn, 0);
  }
}

void mp_missing_after_fork(uint64_t parent, uint64_t identity) {
  uint32_t *unborn = unborn_of(parent), count = unborn ? MP_LOAD(*unborn) : 0;
  while (count && !MP_COMPARE_EXCHANGE(*unborn, count, count - 1)) {
  }
  if (count)
    MP_SYSTEM(futex, unborn, FUTEX_WAKE, INT_MAX);
  own = (struct debt){{identity, (uint64_t)mp_process_id()}, parent};
  if (!parent)
    first_settings = hash_of_settings(mp_process_environment());
  claimed = NULL;
  is_incurred = has_unknown_child = false;
  reaping = (__typeof__(reaping)){.faults = mp_collector_is_running() ? faults_of_children() : 0};
}

void mp_missing_add_self(void) {
  if (!table || !own.parent || MP_LOAD(is_incurred) || MP_EXCHANGE(is_incurred, true))
    return;
  for (size_t place = 0; place < PLACES; place++) {
    struct debt *debt = &table->debts[place];
    uint64_t none = 0, used = MP_LOAD(table->used);
    if (MP_LOAD(debt->missing.identity) ||
        !MP_COMPARE_EXCHANGE(debt->missing.identity, none, own.missing.identity))
      continue;
    while (used <= place && !MP_COMPARE_EXCHANGE(table->used, used, place + 1)) {
    }
    debt->missing.process_id = own.missing.process_id;
    MP_RELEASE(debt->parent, own.parent);
    MP_RELEASE(claimed, debt);
    return;
  }
}

void mp_missing_remove_self(void) {
  struct debt *debt = MP_EXCHANGE(claimed, NULL);
  if (!debt)
    return;
  MP_STORE(debt->parent, 0);
  MP_RELEASE(debt->missing.identity, 0);
}

// NULL if children do not owe a profile.
static struct mp_ledger *ledger_for_notes(void) {
  return mp_options.follow_children && mp_options.dump_at_exit ? mp_current_ledger() : NULL;
}

// It goes into the ledger at once, since the process may be killed before any dump.
static void add_unknown_child(struct mp_ledger_header *header) {
  MP_STORE(has_unknown_child, true);
  header->missing[0] = (struct memprof_owed){0, 0};
  MP_RELEASE(header->missing_count, (uint32_t)mp_max(MP_LOAD(header->missing_count), 1));
}

static void note_unknown_child(void) {
  struct mp_ledger *ledger = ledger_for_notes();
  if (ledger)
    add_unknown_child(ledger->view.header);
}

// Outside `memprof run`, children are not expected to be seen.
void mp_missing_note_environment(char *const *variables) {
  if (mp_runtime_started && mp_options.run_id &&
      !(mp_is_readable((uintptr_t)variables) && mp_environment_has_preload(variables) &&
        hash_of_settings(variables) == first_settings))
    note_unknown_child();
}

static uint32_t *await_child(int child) {
  struct mp_ledger *ledger = ledger_for_notes();
  if (!ledger)
    return NULL;
  for (size_t place = 0; place < MP_PENDING_CHILD_CAPACITY; place++) {
    uint32_t none = 0, *id = &ledger->view.header->pending_children[place];
    if (!MP_LOAD(*id) && MP_COMPARE_EXCHANGE(*id, none, (uint32_t)child))
      return id;
  }
  add_unknown_child(ledger->view.header);
  return NULL;
}

// Without the tool, nobody could tell a child that is unseen from one that allocates nothing.
uint32_t *mp_missing_note_start(int child) {
  return mp_collector_is_running() ? await_child(child) : NULL;
}

// It does not renew the state of a raw fork, which would need more stack.
void mp_missing_note_plain_end(void) {
  if (!mp_runtime_started)
    return;
  const uint32_t id = (uint32_t)mp_process_id();
  struct mp_ledger *ledger = id == own.missing.process_id ? mp_current_ledger() : NULL;
  if (ledger)
    MP_STORE(ledger->view.header->is_exiting, true);
  else if (mp_collector_is_running())
    mp_missing_share();
  if (MP_ACQUIRE(table))
    MP_STORE(table->plain_ends[id % END_PLACES], id);
}

static bool has_ended_plainly(uint32_t id) {
  return MP_ACQUIRE(table) && MP_LOAD(table->plain_ends[id % END_PLACES]) == id;
}

void mp_missing_note_reaped(int child, bool was_killed) {
  if (mp_collector_is_running() ? !has_ended_plainly((uint32_t)child) : was_killed)
    await_child(child);
}

// A child that shares our memory has totals of its own.
static bool counts_reaping(void) {
  return mp_collector_is_running() && (uint64_t)mp_process_id() == own.missing.process_id;
}

// The totals can be compared only while no other call may be adding to them.
void mp_missing_before_reaping(void) {
  if (!counts_reaping())
    return;
  const uint64_t earlier = MP_FETCH_ADD(reaping.entered, 1);
  if (earlier == MP_ACQUIRE(reaping.left) && faults_of_children() > MP_LOAD(reaping.faults) &&
      MP_ACQUIRE(reaping.entered) == earlier + 1)
    note_unknown_child();
}

void mp_missing_after_reaping(void) {
  if (!counts_reaping())
    return;
  const uint64_t faults = faults_of_children();
  for (uint64_t known = MP_LOAD(reaping.faults);
       known < faults && !MP_COMPARE_EXCHANGE(reaping.faults, known, faults);) {
  }
  MP_FETCH_ADD(reaping.left, 1);
}

// The file has each id followed by a space.
static void note_remaining_children(void) {
  const long file = MP_SYSTEM(openat, AT_FDCWD, "/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return;
  char text[256];
  uint32_t id = 0;
  for (long size; (size = MP_SYSTEM(read, file, text, sizeof text)) > 0;) {
    for (const char *at = text; at < text + size; at++) {
      if (*at == ' ' && !has_ended_plainly(id))
        await_child((int)id);
      id = *at == ' ' ? 0 : 10 * id + (uint32_t)(*at - '0');
    }
  }
  MP_SYSTEM(close, file);
}

void mp_missing_check_children(bool is_exit) {
  mp_missing_before_reaping();
  mp_missing_after_reaping();
  if (is_exit && mp_collector_is_running())
    note_remaining_children();
}

void mp_missing_withdraw_list(struct mp_ledger_header *header) {
  MP_STORE(header->missing_count, MP_LOAD(has_unknown_child));
}

void mp_missing_list(struct mp_ledger_header *header) {
  uint32_t count = MP_LOAD(has_unknown_child);
  for (size_t place = 0;
       table && place < mp_min(MP_LOAD(table->used), PLACES) && count < MP_MISSING_CAPACITY;
       place++)
    if (MP_ACQUIRE(table->debts[place].parent) == header->run.identity)
      header->missing[count++] = table->debts[place].missing;
  for (size_t place = 0; !mp_collector_is_running() && place < MP_PENDING_CHILD_CAPACITY &&
                         count < MP_MISSING_CAPACITY;
       place++)
    if (MP_LOAD(header->pending_children[place]))
      header->missing[count++] = (struct memprof_owed){0, MP_LOAD(header->pending_children[place])};
  MP_RELEASE(header->missing_count, count);
}
