#include "collect/shared_ledger.h"

#include "base/print.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// A running process may map this much more while it is read.
#define GROWTH_ALLOWANCE (64 * MP_MIB)
enum { SNAPSHOT_TRIES = 4 };

bool shared_ledger_make(struct shared_ledger *ledger) {
  const int file = memfd_create("memprof ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  void *header = file < 0 || ftruncate(file, MP_LEDGER_CAPACITY) ||
                         fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
                     ? MAP_FAILED
                     : mmap(NULL, MP_LEDGER_GRANULE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (header == MAP_FAILED)
    close(file);
  else
    *ledger = (struct shared_ledger){file, header};
  return ledger->header;
}

void shared_ledger_close(struct shared_ledger *ledger) {
  if (!ledger->header)
    return;
  munmap(ledger->header, MP_LEDGER_GRANULE);
  close(ledger->descriptor);
  ledger->header = NULL;
}

static void set_view(struct mp_ledger_view *view, char *ledger, size_t size) {
  view->header = (struct mp_ledger_header *)ledger;
  view->counting = mp_counting_in(MP_LOAD(view->header->run.flags));
  for (size_t index = 0; index < size / MP_LEDGER_GRANULE; index++)
    view->granules[index] = ledger + index * MP_LEDGER_GRANULE;
}

bool snapshot_of_memory(struct taken_snapshot *taken, char *ledger, size_t size, size_t used,
                        bool is_frozen, uint64_t now) {
  struct mp_ledger_view *view = &taken->view;
  set_view(view, ledger, size);
  struct mp_snapshot_plan plan =
      mp_snapshot_prepare(view, used, is_frozen || MP_LOAD(view->header->has_histograms));
  plan.zero_bucket_limit = MIN(plan.zero_bucket_limit, MP_BUCKET_LIMIT + used);
  taken->workspace = g_try_malloc(mp_snapshot_workspace_size(view, &plan) + 1);
  if (taken->workspace)
    mp_snapshot_take(&taken->snapshot, view, &plan, taken->workspace, now);
  return taken->workspace;
}

static size_t allocated_size(const struct shared_ledger *ledger) {
  struct stat status;
  return fstat(ledger->descriptor, &status) ? 0 : (size_t)status.st_blocks * 512;
}

// Reading a hole in the file allocates memory. So the size that the client claims is believed only
// in proportion to the `paid` bytes that it has allocated itself.
static size_t size_to_read(const struct shared_ledger *ledger, size_t paid) {
  const size_t size = MIN(MP_LOAD(ledger->header->mapped_size), 2 * paid + 16 * MP_MIB);
  return mp_round_up(size, MP_LEDGER_GRANULE);
}

// The size of the pages that are not all zeros, among the first `size` bytes. The holes that we
// have read have memory too, so the allocated size would let each snapshot enlarge the next.
static size_t filled_size(const struct shared_ledger *ledger, const char *bytes, size_t size) {
  static const char zeros[MP_SMALLEST_PAGE_SIZE];
  size_t filled = 0;
  for (off_t start = 0, end;
       (start = lseek(ledger->descriptor, start, SEEK_DATA)) >= 0 && (size_t)start < size &&
       (end = lseek(ledger->descriptor, start, SEEK_HOLE)) > start;
       start = end)
    for (size_t at = (size_t)start; at + sizeof zeros <= MIN((size_t)end, size); at += sizeof zeros)
      filled += memcmp(bytes + at, zeros, sizeof zeros) ? sizeof zeros : 0;
  return filled;
}

// Whether all of the ledger lies in the mapping at `header`, as in most short processes.
static bool is_one_granule(const struct shared_ledger *ledger) {
  return MP_LOAD(ledger->header->mapped_size) <= MP_LEDGER_GRANULE;
}

// `own_size` is the size of `bytes` if they were mapped for this, and 0 for the first granule.
static struct mapped_ledger *view_of(char *bytes, size_t own_size) {
  struct mapped_ledger *mapped = mp_map(sizeof *mapped, "memprof ledger view", 0);
  if (mapped) {
    mapped->own_size = own_size;
    set_view(&mapped->view, bytes, mapped->size = own_size ?: MP_LEDGER_GRANULE);
  } else if (own_size) {
    munmap(bytes, own_size);
  }
  return mapped;
}

struct mapped_ledger *shared_ledger_map(const struct shared_ledger *ledger) {
  const size_t size =
      MIN(size_to_read(ledger, allocated_size(ledger)) + MP_HUGE_PAGE_SIZE, MP_LEDGER_CAPACITY);
  char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->descriptor, 0);
  return bytes == MAP_FAILED ? NULL : view_of(bytes, size);
}

struct mapped_ledger *shared_ledger_map_unchanging(const struct shared_ledger *ledger) {
  return is_one_granule(ledger) ? view_of((char *)ledger->header, 0) : shared_ledger_map(ledger);
}

void mapped_ledger_free(struct mapped_ledger *mapped) {
  if (mapped->own_size)
    munmap(mapped->view.header, mapped->own_size);
  mp_unmap(mapped, sizeof *mapped);
}

static struct taken_snapshot *take_once(const struct shared_ledger *ledger, size_t allocated,
                                        bool is_frozen, uint64_t now) {
  const size_t room = is_frozen ? GROWTH_ALLOWANCE : MP_HUGE_PAGE_SIZE;
  const size_t size = MIN(size_to_read(ledger, allocated) + room, MP_LEDGER_CAPACITY);
  char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->descriptor, 0);
  if (bytes == MAP_FAILED)
    return NULL;
  const size_t filled = filled_size(ledger, bytes, size);
  struct taken_snapshot *taken = g_new0(struct taken_snapshot, 1);
  taken->mapped_size = size;
  if (!snapshot_of_memory(taken, bytes, MIN(size, size_to_read(ledger, filled) + room),
                          MIN(size, 2 * filled + MP_MIB), is_frozen, now))
    g_clear_pointer(&taken, taken_snapshot_free);
  return taken;
}

static struct taken_snapshot *take_first_granule(const struct shared_ledger *ledger, uint64_t now) {
  struct taken_snapshot *taken = g_new0(struct taken_snapshot, 1);
  if (!snapshot_of_memory(taken, (char *)ledger->header, MP_LEDGER_GRANULE, MP_LEDGER_GRANULE,
                          false, now))
    g_clear_pointer(&taken, taken_snapshot_free);
  return taken;
}

// A ledger that grows fast between being measured and being read seems damaged.
struct taken_snapshot *shared_ledger_take(const struct shared_ledger *ledger, bool is_frozen,
                                          uint64_t now) {
  if (!is_frozen && is_one_granule(ledger))
    return take_first_granule(ledger, now);
  for (int tries = 1;; tries++) {
    const size_t allocated = allocated_size(ledger);
    struct taken_snapshot *taken = take_once(ledger, allocated, is_frozen, now);
    if (!taken || !(taken->snapshot.run.flags & MEMPROF_RUN_DAMAGED) || tries == SNAPSHOT_TRIES ||
        allocated_size(ledger) == allocated)
      return taken;
    taken_snapshot_free(taken);
  }
}

// The source's context is the snapshot, with which a taken_snapshot begins.
static struct memprof_holder own_retainer_at(void *taken, size_t index) {
  return ((const struct taken_snapshot *)taken)->retainers[index];
}

bool taken_snapshot_set_retainers(struct taken_snapshot *taken, const struct memprof_holder *rows,
                                  size_t count) {
  if (!(taken->retainers = g_try_new(struct memprof_holder, count + 1)))
    return false;
  memcpy(taken->retainers, rows, count * sizeof *rows);
  taken->snapshot.source.retainer = own_retainer_at;
  taken->snapshot.source.retainer_count = count;
  return true;
}

// Returns the number of a thread name in the ledger, adding it if it is new. The process does the
// same in mp_ledger_name_thread(), and readers treat two equal names as one.
static uint64_t name_thread(struct mp_ledger_header *header, const char *name) {
  uint32_t count = MP_ACQUIRE(header->thread_name_count);
  for (uint32_t index = 0; index < MIN(count, MP_THREAD_NAME_CAPACITY); index++)
    if (!memcmp(header->thread_names[index], name, MP_THREAD_NAME_SIZE))
      return index + 1;
  if (!*name || count >= MP_THREAD_NAME_CAPACITY ||
      !MP_COMPARE_EXCHANGE(header->thread_name_count, count, count + 1))
    return MP_OTHER_THREADS;
  memcpy(header->thread_names[count], name, MP_THREAD_NAME_SIZE);
  return count + 1;
}

struct memprof_holder *name_threads_in_rows(struct mp_ledger_header *header,
                                            const struct mp_scan_row *rows, size_t count) {
  struct memprof_holder *named = g_try_new(struct memprof_holder, count + 1);
  for (size_t index = 0; named && index < count; index++) {
    named[index] = rows[index].retainer;
    if (mp_is_held_by_thread(&rows[index].retainer))
      named[index].subject = name_thread(header, rows[index].thread_name);
  }
  return named;
}

void taken_snapshot_free(struct taken_snapshot *taken) {
  if (taken->mapped_size)
    munmap(taken->view.header, taken->mapped_size);
  g_free(taken->workspace);
  g_free(taken->retainers);
  if (taken->scan_chunks)
    g_string_free(taken->scan_chunks, TRUE);
  g_free(taken);
}

bool write_taken_snapshot(FILE *stream, const void *context, const struct chunk_maker *maker,
                          GError **error) {
  const struct taken_snapshot *taken = context;
  const uint32_t version = MP_LOAD(taken->view.header->raw_version);
  (void)error;
  source_write(stream, &taken->snapshot.source,
               CLAMP(version, MEMPROF_RAW_VERSION_DENSITIES, MEMPROF_RAW_VERSION_NEWEST), maker);
  return true;
}
