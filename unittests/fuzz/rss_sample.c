// Whatever a process's extents and its files in /proc contain, taking an RSS sample terminates and
// stays in bounds.

#include "resident/rss_sample.h"

#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { EXTENTS = 8, EXTENT_BYTES = 4, BODY = MP_LEDGER_GRANULE / 4 * 3, SLOT = 128 };

static char ledger[MP_LEDGER_GRANULE] __attribute__((aligned(MP_CACHE_LINE)));
static const char sound[] =
    "10000-50000 rw-p 0 00:00 0\nRss: 128 kB\nAnonymous: 0 kB\nVmFlags: rd nr\n"
    "50000-60000 rw-s 0 00:01 7 /memfd:a (deleted)\nRss: 8 kB\nAnonymous: 0 kB\nVmFlags: rd\n"
    "f0000-f1000 rw-p 0 00:00 0 [stack]\nRss: 4 kB\nAnonymous: 0 kB\nVmFlags: rd\n";
static char *folder_path;
static int folder, list;

static void clean_up(void) {
  unlinkat(folder, "smaps", 0);
  unlinkat(folder, "pagemap", 0);
  rmdir(folder_path);
}

static void make_files(void) {
  char pages[0x100 * sizeof(uint64_t)];
  memset(pages, 0xff, sizeof pages);
  folder = open(folder_path = g_dir_make_tmp(NULL, NULL), O_DIRECTORY);
  list = openat(folder, "smaps", O_RDWR | O_CREAT, 0600);
  g_assert_true(write(openat(folder, "pagemap", O_WRONLY | O_CREAT, 0600), pages, sizeof pages) >
                0);
  atexit(clean_up);
}

static mp_ref ref_of(size_t slot) { return (mp_ref)((BODY + SLOT * slot) / sizeof(uint64_t)); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static struct mp_ledger_view view = {(struct mp_ledger_header *)ledger, false, {ledger}};
  struct mp_resident *resident = &view.header->resident;
  if (!folder_path)
    make_files();
  memset(ledger, 0, sizeof ledger);
  for (size_t slot = 0; slot < EXTENTS && size >= EXTENT_BYTES; slot++) {
    *(struct mp_extent *)mp_ledger_at(&view, ref_of(slot)) =
        (struct mp_extent){{(uintptr_t)data[0] << 11, (size_t)data[1] << 10},
                           data[2] % 9,
                           ref_of(data[3] % 12),
                           data[2] < 250 ? resident->newest_extent : ref_of(data[3] % 12)};
    resident->newest_extent = ref_of(slot);
    resident->extent_count++;
    data += EXTENT_BYTES, size -= EXTENT_BYTES;
  }
  g_autoptr(GString) text = g_string_new(sound);
  if (size > 1)
    g_string_insert_len(text, data[0] % (gssize)text->len, (const char *)data + 1,
                        (gssize)size - 1);
  g_assert_true(!ftruncate(list, 0) && pwrite(list, text->str, text->len, 0) > 0);
  mp_rss_sample_take(&(struct mp_rss_sample_job){&view, sizeof ledger, folder, "", 1, MP_RSS_DUMP});
  const uint64_t profiler = resident->last.parts[MEMPROF_IN_PROFILER];
  g_assert_true(size > 1 || mp_rss_sample_total(&resident->last) + profiler == 140 * MP_KIB);
  return 0;
}
