#include "collect/process_registry.h"

#include "collect/folder.h"
#include "profile/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

struct process_registry {
  const char *folder;
  char *marker;
  GMutex lock; // Guards the rest.
  size_t admissions;
  GHashTable *admitted, *pending_children, *identities;
  GArray *missing, *files;
  guint files_taken; // How many of `files` registry_take_files() has given out.
};

struct written_file {
  char *name;
  struct memprof_owed image;
};

// Process ids come from ledgers, so they are bounded by what the kernel can give.
enum { ID_LIMIT = 1 << 22 };

struct process_registry *registry_new(const struct recording *recording) {
  struct process_registry *registry = g_new0(struct process_registry, 1);
  registry->folder = recording->folder;
  registry->marker = g_strdup_printf(RUN_MARKER "%lu", recording->run_id);
  registry->admitted = g_hash_table_new(NULL, NULL);
  registry->pending_children = g_hash_table_new(NULL, NULL);
  registry->identities = g_hash_table_new(NULL, NULL);
  registry->missing = g_array_new(FALSE, FALSE, sizeof(struct memprof_owed));
  registry->files = g_array_new(FALSE, FALSE, sizeof(struct written_file));
  return registry;
}

static void mark(const struct process_registry *registry, int folder) {
  mknodat(folder, registry->marker, S_IFREG | 0644, 0);
}

static void note_removed_files(struct process_registry *registry) {
  g_auto(folder_descriptor) folder = folder_open(registry->folder, false);
  for (guint index = 0; index < registry->files->len; index++) {
    struct written_file *file = &g_array_index(registry->files, struct written_file, index);
    if (fstatat(folder, file->name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW))
      g_array_append_val(registry->missing, file->image);
    g_free(file->name);
  }
  g_array_set_size(registry->files, 0);
}

void registry_close(struct process_registry *registry) {
  note_removed_files(registry);
  const bool has_missing = registry->missing->len ||
                           (registry->admissions && g_hash_table_size(registry->pending_children));
  g_auto(folder_descriptor) folder = folder_open(registry->folder, has_missing);
  if (has_missing)
    mark(registry, folder);
  else
    unlinkat(folder, registry->marker, 0);
}

static void add_admitted(struct process_registry *registry, pid_t id) {
  g_hash_table_add(registry->admitted, GINT_TO_POINTER(id));
  g_hash_table_remove(registry->pending_children, GINT_TO_POINTER(id));
}

void registry_expect(struct process_registry *registry, pid_t id) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  g_hash_table_add(registry->pending_children, GINT_TO_POINTER(id));
}

void registry_admit(struct process_registry *registry, pid_t id, pid_t own_id) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  add_admitted(registry, id);
  add_admitted(registry, own_id);
  if (++registry->admissions == 2) {
    g_auto(folder_descriptor) folder = folder_open(registry->folder, false);
    mark(registry, folder);
  }
}

void registry_renew_marker(struct process_registry *registry, int folder) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  if (registry->admissions >= 2)
    mark(registry, folder);
}

void registry_note_file(struct process_registry *registry, const char *name,
                        struct memprof_owed image) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  g_array_append_vals(registry->files, &(struct written_file){g_strdup(name), image}, 1);
}

void registry_take_files(struct process_registry *registry, GQueue *ended) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  for (; registry->files_taken < registry->files->len; registry->files_taken++) {
    const struct written_file *file =
        &g_array_index(registry->files, struct written_file, registry->files_taken);
    g_autofree char *path = g_build_filename(registry->folder, file->name, NULL);
    struct ended_profile *profile = g_malloc(sizeof *profile + strlen(path) + 1);
    profile->identity = file->image.identity;
    memcpy(profile->path, path, strlen(path) + 1);
    g_queue_push_tail(ended, profile);
  }
}

bool registry_expects_more(struct process_registry *registry, pid_t command) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  GHashTableIter each;
  g_hash_table_iter_init(&each, registry->pending_children);
  for (void *id; g_hash_table_iter_next(&each, &id, NULL);)
    if (GPOINTER_TO_INT(id) != command && (!kill(GPOINTER_TO_INT(id), 0) || errno == EPERM))
      return true;
  return false;
}

void registry_update_pending(struct process_registry *registry, struct mp_ledger_header *header,
                             bool is_last) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  MP_FOR_EACH_CHILD_SLOT(slot, header) {
    uint32_t id = MP_LOAD(*slot);
    if (id && g_hash_table_contains(registry->admitted, GUINT_TO_POINTER(id)))
      MP_COMPARE_EXCHANGE(*slot, id, 0);
    else if (id && id < ID_LIMIT && is_last)
      g_hash_table_add(registry->pending_children, GUINT_TO_POINTER(id));
  }
}

bool registry_claim_identity(struct process_registry *registry, uint64_t identity) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  return g_hash_table_add(registry->identities, GSIZE_TO_POINTER(identity));
}

void registry_add_missing(struct process_registry *registry, struct memprof_owed missing) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  g_array_append_val(registry->missing, missing);
}

void registry_list_missing(struct process_registry *registry, struct mp_snapshot *snapshot) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  note_removed_files(registry);
  GHashTableIter each;
  g_hash_table_iter_init(&each, registry->pending_children);
  for (void *id; g_hash_table_iter_next(&each, &id, NULL); g_hash_table_iter_remove(&each))
    g_array_append_vals(registry->missing, &(struct memprof_owed){0, GPOINTER_TO_SIZE(id)}, 1);
  g_array_append_vals(registry->missing, snapshot->source.missing,
                      (guint)snapshot->source.missing_count);
  snapshot->source.missing = (const struct memprof_owed *)registry->missing->data;
  snapshot->source.missing_count = registry->missing->len;
}

void registry_forget_missing(struct process_registry *registry) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->lock);
  g_array_set_size(registry->missing, 0);
}
