#include "live/roll.h"

#include "profile/inputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct roll {
  int folder;
  char *marker;
  GMutex lock; // Guards the rest.
  size_t admissions;
  GHashTable *admitted, *awaited, *identities;
  GArray *debts;
};

// Process ids come from ledgers, so they are bounded by what the kernel can give.
enum { ID_LIMIT = 1 << 22 };

struct roll *roll_new(int folder, uint64_t run_id) {
  struct roll *roll = g_new0(struct roll, 1);
  roll->folder = folder;
  roll->marker = g_strdup_printf(RUN_MARKER "%lu", run_id);
  roll->admitted = g_hash_table_new(NULL, NULL);
  roll->awaited = g_hash_table_new(NULL, NULL);
  roll->identities = g_hash_table_new(NULL, NULL);
  roll->debts = g_array_new(FALSE, FALSE, sizeof(struct memprof_owed));
  return roll;
}

static void mark(const struct roll *roll) {
  mknodat(roll->folder, roll->marker, S_IFREG | 0644, 0);
}

void roll_close(struct roll *roll) {
  if (roll->debts->len || (roll->admissions && g_hash_table_size(roll->awaited)))
    mark(roll);
  else
    unlinkat(roll->folder, roll->marker, 0);
}

static void add_admitted(struct roll *roll, uint64_t id) {
  if (id >= ID_LIMIT)
    return;
  g_hash_table_add(roll->admitted, GSIZE_TO_POINTER(id));
  g_hash_table_remove(roll->awaited, GSIZE_TO_POINTER(id));
}

void roll_expect(struct roll *roll, pid_t id) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  g_hash_table_add(roll->awaited, GINT_TO_POINTER(id));
}

void roll_admit(struct roll *roll, pid_t id) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  add_admitted(roll, (uint64_t)id);
  if (++roll->admissions == 2)
    mark(roll);
}

void roll_collect(struct roll *roll, struct mp_ledger_header *header, bool is_last) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  add_admitted(roll, MP_LOAD(header->run.process_id));
  for (size_t place = 0; place < MP_AWAITED_CAPACITY; place++) {
    uint32_t id = MP_LOAD(header->awaited[place]);
    if (id && g_hash_table_contains(roll->admitted, GUINT_TO_POINTER(id)))
      MP_COMPARE_EXCHANGE(header->awaited[place], id, 0);
    else if (id && id < ID_LIMIT && is_last)
      g_hash_table_add(roll->awaited, GUINT_TO_POINTER(id));
  }
}

bool roll_claim_identity(struct roll *roll, uint64_t identity) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  return g_hash_table_add(roll->identities, GSIZE_TO_POINTER(identity));
}

void roll_add_debt(struct roll *roll, struct memprof_owed owed) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  g_array_append_val(roll->debts, owed);
}

void roll_list_debts(struct roll *roll, struct mp_snapshot *snapshot) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  GHashTableIter each;
  g_hash_table_iter_init(&each, roll->awaited);
  for (void *id; g_hash_table_iter_next(&each, &id, NULL); g_hash_table_iter_remove(&each))
    g_array_append_vals(roll->debts, &(struct memprof_owed){0, GPOINTER_TO_SIZE(id)}, 1);
  g_array_append_vals(roll->debts, snapshot->source.owed, (guint)snapshot->source.owed_count);
  snapshot->source.owed = (const struct memprof_owed *)roll->debts->data;
  snapshot->source.owed_count = roll->debts->len;
}

void roll_forget_debts(struct roll *roll) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  g_array_set_size(roll->debts, 0);
}
