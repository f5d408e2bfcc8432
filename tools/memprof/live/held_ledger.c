#include "live/held_ledger.h"

#include "common/print.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// A running process may map this much more while it is read.
#define GROWTH_ALLOWANCE (64 * MP_MIB)

bool held_ledger_make(struct held_ledger *ledger) {
  const int file = memfd_create("memprof ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  void *header = file < 0 || ftruncate(file, MP_LEDGER_CAPACITY) ||
                         fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
                     ? MAP_FAILED
                     : mmap(NULL, MP_LEDGER_GRANULE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (header == MAP_FAILED)
    close(file);
  else
    *ledger = (struct held_ledger){file, header};
  return ledger->header;
}

void held_ledger_close(struct held_ledger *ledger) {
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

bool snapshot_of_memory(struct taken_snapshot *taken, char *ledger, size_t size, bool is_frozen,
                        uint64_t now) {
  struct mp_ledger_view *view = &taken->view;
  set_view(view, ledger, size);
  const struct mp_snapshot_plan plan =
      mp_snapshot_prepare(view, size, is_frozen || MP_LOAD(view->header->has_histograms));
  taken->workspace = g_try_malloc(mp_snapshot_workspace_size(view, &plan) + 1);
  if (taken->workspace)
    mp_snapshot_take(&taken->snapshot, view, &plan, taken->workspace, now);
  return taken->workspace;
}

// Reading a hole would give it memory. So what the process claims counts only as far as it has
// paid.
static size_t size_to_read(const struct held_ledger *ledger) {
  struct stat status;
  const size_t paid = fstat(ledger->descriptor, &status) ? 0 : (size_t)status.st_blocks * 512;
  const size_t size = MIN(MP_LOAD(ledger->header->mapped_size), 2 * paid + 16 * MP_MIB);
  return mp_round_up(size, MP_LEDGER_GRANULE);
}

void held_ledger_take_picture(const struct held_ledger *ledger, int folder, const char *prefix,
                              uint64_t now, enum mp_occasion occasion) {
  const size_t size = MIN(size_to_read(ledger) + MP_HUGE_PAGE_SIZE, MP_LEDGER_CAPACITY);
  char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->descriptor, 0);
  if (bytes == MAP_FAILED)
    return;
  g_autofree struct mp_ledger_view *view = g_new0(struct mp_ledger_view, 1);
  set_view(view, bytes, size);
  mp_picture_take(&(struct mp_picture_job){view, size, folder, prefix, now, occasion});
  munmap(bytes, size);
}

struct taken_snapshot *held_ledger_take(const struct held_ledger *ledger, bool is_frozen,
                                        uint64_t now) {
  const size_t size = MIN(size_to_read(ledger) + (is_frozen ? GROWTH_ALLOWANCE : MP_HUGE_PAGE_SIZE),
                          MP_LEDGER_CAPACITY);
  char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->descriptor, 0);
  if (bytes == MAP_FAILED)
    return NULL;
  struct taken_snapshot *taken = g_new0(struct taken_snapshot, 1);
  taken->mapped_size = size;
  if (!snapshot_of_memory(taken, bytes, size, is_frozen, now))
    g_clear_pointer(&taken, taken_snapshot_free);
  return taken;
}

void taken_snapshot_free(struct taken_snapshot *taken) {
  munmap(taken->view.header, taken->mapped_size);
  g_free(taken->workspace);
  g_free(taken);
}

static int deliver(void *stream, const char *bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) != size;
}

bool write_taken_snapshot(FILE *stream, const void *context, GError **error) {
  const struct taken_snapshot *taken = context;
  const size_t capacity = 64 * MP_KIB;
  g_autofree char *buffer = g_malloc(capacity);
  struct mp_sink sink = {
      .deliver = deliver, .destination = stream, .buffer = buffer, .capacity = capacity};
  const uint32_t version = MP_LOAD(taken->view.header->raw_version);
  (void)error;
  mp_raw_write(&sink, &taken->snapshot.source,
               CLAMP(version, MEMPROF_RAW_VERSION_DENSITIES, MEMPROF_RAW_VERSION_NEWEST));
  return true;
}
