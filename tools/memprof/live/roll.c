#include "live/roll.h"

#include "live/folder.h"
#include "profile/inputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct roll {
  const char *folder;
  char *marker;
  GMutex lock; // Guards the rest.
  size_t admissions;
  GHashTable *admitted, *awaited, *identities;
  GArray *debts, *files;
};

struct written_file {
  char *name;
  struct memprof_owed image;
};

// Process ids come from ledgers, so they are bounded by what the kernel can give.
enum { ID_LIMIT = 1 << 22 };

struct roll *roll_new(const struct recording *recording) {
  struct roll *roll = g_new0(struct roll, 1);
  roll->folder = recording->folder;
  roll->marker = g_strdup_printf(RUN_MARKER "%lu", recording->run_id);
  roll->admitted = g_hash_table_new(NULL, NULL);
  roll->awaited = g_hash_table_new(NULL, NULL);
  roll->identities = g_hash_table_new(NULL, NULL);
  roll->debts = g_array_new(FALSE, FALSE, sizeof(struct memprof_owed));
  roll->files = g_array_new(FALSE, FALSE, sizeof(struct written_file));
  return roll;
}

static void mark(const struct roll *roll, int folder) {
  mknodat(folder, roll->marker, S_IFREG | 0644, 0);
}

static void owe_removed_files(struct roll *roll) {
  g_auto(folder_descriptor) folder = folder_open(roll->folder, false);
  for (guint index = 0; index < roll->files->len; index++) {
    struct written_file *file = &g_array_index(roll->files, struct written_file, index);
    if (fstatat(folder, file->name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW))
      g_array_append_val(roll->debts, file->image);
    g_free(file->name);
  }
  g_array_set_size(roll->files, 0);
}

void roll_close(struct roll *roll) {
  owe_removed_files(roll);
  const bool has_debts = roll->debts->len || (roll->admissions && g_hash_table_size(roll->awaited));
  g_auto(folder_descriptor) folder = folder_open(roll->folder, has_debts);
  if (has_debts)
    mark(roll, folder);
  else
    unlinkat(folder, roll->marker, 0);
}

static void add_admitted(struct roll *roll, pid_t id) {
  g_hash_table_add(roll->admitted, GINT_TO_POINTER(id));
  g_hash_table_remove(roll->awaited, GINT_TO_POINTER(id));
}

void roll_expect(struct roll *roll, pid_t id) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  g_hash_table_add(roll->awaited, GINT_TO_POINTER(id));
}

void roll_admit(struct roll *roll, pid_t id, pid_t own_id) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  add_admitted(roll, id);
  add_admitted(roll, own_id);
  if (++roll->admissions == 2) {
    g_auto(folder_descriptor) folder = folder_open(roll->folder, false);
    mark(roll, folder);
  }
}

void roll_renew_marker(struct roll *roll, int folder) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  if (roll->admissions >= 2)
    mark(roll, folder);
}

void roll_note_file(struct roll *roll, const char *name, struct memprof_owed image) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
  g_array_append_vals(roll->files, &(struct written_file){g_strdup(name), image}, 1);
}

void roll_collect(struct roll *roll, struct mp_ledger_header *header, bool is_last) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roll->lock);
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
  owe_removed_files(roll);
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
