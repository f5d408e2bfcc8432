#include "runtime/missing_processes.h"

#include "base/bytes.h"
#include "loader/loadable.h"
#include "os/mapping.h"
#include "os/process.h"
#include "os/system_call.h"
#include "protocol/collector.h"
#include "recorder/thread.h"
#include "runtime/options.h"
#include "runtime/start.h"
#include "runtime/writer.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>

// The tables are mapped in every forking process, so they are kept to about 100 KiB. A child
// connects within milliseconds, so the timeout is reached only if its fork has failed.
enum { SLOTS = 4096, PARENT_SLOTS = 512, END_SLOTS = 1024, CONNECT_MILLISECONDS = 500 };

struct fork_record {
  struct memprof_owed missing;
  uint64_t parent;
};

static struct table {
  uint64_t used; // Slots from this index on have never been claimed.
  uint32_t
      // Futexes, hashed by the parent's identity: the number of its children with no ledger yet.
      unconnected[PARENT_SLOTS];
  uint32_t ends_without_exec[END_SLOTS]; // Process ids, each at its id modulo END_SLOTS.
  struct fork_record forks[SLOTS];
} *table;
static struct fork_record own, *claimed;
static bool has_added_self, has_unknown_child;
static uint64_t first_settings; // A hash of the profiler's environment variables at start-up.

// Ordering: `faults` is stored before the increment of `left`, which mp_missing_before_reaping()
//           acquires.
static struct {
  uint64_t entered, left; // Calls that may reap a child.
  uint64_t faults;        // The total for reaped children when the last such call returned.
} reaping;

// Every process has some page faults, which the kernel adds to the parent's total as it is reaped.
static uint64_t faults_of_children(void) {
  struct rusage usage = {.ru_minflt = 0};
  MP_SYSTEM(getrusage, RUSAGE_CHILDREN, &usage);
  return (uint64_t)usage.ru_minflt;
}

static uint32_t *unconnected_of(uint64_t parent) {
  return table ? &table->unconnected[parent / 2 % PARENT_SLOTS] : NULL;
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
  if (mp_system_failed(start))
    return;
  mp_map_keep_unlocked((void *)start, sizeof *table);
  if (mp_map_adopt((void *)start, sizeof *table) &&
      !MP_COMPARE_EXCHANGE(table, none, (struct table *)start))
    mp_unmap((void *)start, sizeof *table);
}

// Returns the ledger in which to note a child, or NULL if the options mean that children write no
// last profile. If children are not followed, it notes only that there has been one.
static struct mp_ledger *ledger_for_notes(void) {
  struct mp_ledger *ledger = mp_options.dump_at_exit ? mp_current_ledger() : NULL;
  if (!ledger || mp_options.follow_children)
    return ledger;
  __atomic_fetch_or(&ledger->view.header->run.flags, MEMPROF_RUN_CHILDREN_LEFT_OUT,
                    __ATOMIC_RELAXED);
  return NULL;
}

void mp_missing_prepare(void) {
  if (!mp_options.follow_children)
    ledger_for_notes();
  mp_missing_share();
  if (table && mp_writer()->sees_children)
    MP_FETCH_ADD(*unconnected_of(own.missing.identity), 1);
}

// A failed fork leaves the count too high. It is reset after one timeout.
void mp_missing_await_forks(void) {
  uint32_t *unconnected = unconnected_of(own.missing.identity);
  const struct timespec timeout = {0, CONNECT_MILLISECONDS * 1000L * 1000};
  for (uint32_t count;
       unconnected && (count = MP_ACQUIRE(*unconnected)) && mp_writer()->sees_children;) {
    const long result = MP_SYSTEM(futex, unconnected, FUTEX_WAIT, count, &timeout);
    if (result && result != -EAGAIN)
      MP_STORE(*unconnected, 0);
  }
}

void mp_missing_after_fork(uint64_t parent, uint64_t identity) {
  uint32_t *unconnected = unconnected_of(parent), count = unconnected ? MP_LOAD(*unconnected) : 0;
  while (count && !MP_COMPARE_EXCHANGE(*unconnected, count, count - 1)) {
  }
  if (count)
    MP_SYSTEM(futex, unconnected, FUTEX_WAKE, INT_MAX);
  own = (struct fork_record){{identity, (uint64_t)mp_process_id()}, parent};
  if (!parent)
    first_settings = hash_of_settings(mp_process_environment());
  claimed = NULL;
  has_added_self = has_unknown_child = false;
  reaping = (__typeof__(reaping)){.faults = mp_writer()->sees_children ? faults_of_children() : 0};
}

void mp_missing_add_self(void) {
  if (!table || !own.parent || MP_LOAD(has_added_self) || MP_EXCHANGE(has_added_self, true))
    return;
  for (size_t slot = 0; slot < SLOTS; slot++) {
    struct fork_record *record = &table->forks[slot];
    uint64_t none = 0, used = MP_LOAD(table->used);
    if (MP_LOAD(record->missing.identity) ||
        !MP_COMPARE_EXCHANGE(record->missing.identity, none, own.missing.identity))
      continue;
    while (used <= slot && !MP_COMPARE_EXCHANGE(table->used, used, slot + 1)) {
    }
    record->missing.process_id = own.missing.process_id;
    MP_RELEASE(record->parent, own.parent);
    MP_RELEASE(claimed, record);
    return;
  }
}

void mp_missing_remove_self(void) {
  struct fork_record *record = MP_EXCHANGE(claimed, NULL);
  if (!record)
    return;
  MP_STORE(record->parent, 0);
  MP_RELEASE(record->missing.identity, 0);
}

// It goes into the ledger at once, since the process may be killed before any dump.
static void add_unknown_child(struct mp_ledger_header *header) {
  MP_STORE(has_unknown_child, true);
  header->missing[0] = MP_UNKNOWN_PROCESSES;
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

static uint32_t *add_pending_child(int child) {
  struct mp_ledger *ledger = ledger_for_notes();
  if (!ledger)
    return NULL;
  MP_FOR_EACH_CHILD_SLOT(id, ledger->view.header) {
    uint32_t none = 0;
    if (!MP_LOAD(*id) && MP_COMPARE_EXCHANGE(*id, none, (uint32_t)child))
      return id;
  }
  add_unknown_child(ledger->view.header);
  return NULL;
}

// Without a collector, a child that the runtime cannot enter looks like one that allocates nothing.
uint32_t *mp_missing_note_start(int child) {
  return mp_writer()->sees_children ? add_pending_child(child) : NULL;
}

// This avoids setting up the runtime in the child of a raw fork, which would need more stack.
void mp_missing_note_end_without_exec(void) {
  if (!mp_runtime_started)
    return;
  const uint32_t id = (uint32_t)mp_process_id();
  struct mp_ledger *ledger = id == own.missing.process_id ? mp_current_ledger() : NULL;
  if (ledger)
    MP_STORE(ledger->view.header->is_exiting, true);
  else if (mp_writer()->sees_children)
    mp_missing_share();
  if (MP_ACQUIRE(table))
    MP_STORE(table->ends_without_exec[id % END_SLOTS], id);
}

static bool ended_without_exec(uint32_t id) {
  return MP_ACQUIRE(table) && MP_LOAD(table->ends_without_exec[id % END_SLOTS]) == id;
}

void mp_missing_note_reaped(int child, bool was_killed) {
  if (mp_writer()->sees_children ? !ended_without_exec((uint32_t)child) : was_killed)
    add_pending_child(child);
}

// A child of vfork() shares these variables, but has its own totals in the kernel.
static bool counts_reaping(void) {
  return mp_writer()->sees_children && (uint64_t)mp_process_id() == own.missing.process_id;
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
      if (*at == ' ' && !ended_without_exec(id))
        add_pending_child((int)id);
      id = *at == ' ' ? 0 : 10 * id + (uint32_t)(*at - '0');
    }
  }
  MP_SYSTEM(close, file);
}

void mp_missing_check_children(bool is_exit) {
  mp_missing_before_reaping();
  mp_missing_after_reaping();
  if (is_exit && mp_writer()->sees_children)
    note_remaining_children();
}

void mp_missing_withdraw_list(struct mp_ledger_header *header) {
  MP_STORE(header->missing_count, MP_LOAD(has_unknown_child));
}

void mp_missing_list(struct mp_ledger_header *header) {
  uint32_t count = MP_LOAD(has_unknown_child);
  for (size_t slot = 0;
       table && slot < mp_min(MP_LOAD(table->used), SLOTS) && count < MP_MISSING_CAPACITY; slot++)
    if (MP_ACQUIRE(table->forks[slot].parent) == header->run.identity)
      header->missing[count++] = table->forks[slot].missing;
  if (!mp_writer()->sees_children)
    MP_FOR_EACH_CHILD_SLOT(id, header) {
      if (MP_LOAD(*id) && count < MP_MISSING_CAPACITY)
        header->missing[count++] = (struct memprof_owed){0, MP_LOAD(*id)};
    }
  MP_RELEASE(header->missing_count, count);
}
