// Whatever a process puts in its ledger, the tool writes a profile that it can read.
//
// A ledger is large and its references must meet, so the input is a list of changes to a small
// sound one: three bytes choose a word among those in use, and four are its new value.

#include "collect/shared_ledger.h"
#include "profile/reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BODY = MP_LEDGER_GRANULE / 4 * 3, PLACE = 256, CHANGE = 7 };
enum {
  THREAD_TOTALS,
  SEGMENT,
  FRAME,
  RUN,
  FIRST_ENTRY,
  SECOND_ENTRY,
  EXTRAS,
  SHARD,
  DEPARTED,
  PIECE,
  MAPPER,
  PLACES
};
enum { POOL = (MP_LEDGER_GRANULE + MP_CACHE_LINE) / 8 };

static char ledger[2 * MP_LEDGER_GRANULE] __attribute__((aligned(MP_CACHE_LINE)));

static mp_ref ref_of(size_t place) { return (mp_ref)((BODY + 2 * PLACE * place + PLACE) / 8); }
#define AT(type, place) (*(struct type *)(ledger + sizeof(uint64_t) * ref_of(place)))

static void make_sound(void) {
  memset(ledger, 0, sizeof ledger);
  const struct mp_tally tally = {
      .live_bytes = 8, .live_blocks = 1, .alloc_count = 2, .total_size = 16};
  struct mp_ledger_header *header = (struct mp_ledger_header *)ledger;
  header->malloc.newest_thread_totals = ref_of(THREAD_TOTALS);
  header->newest_segment = ref_of(SEGMENT);
  header->malloc.newest_entry = ref_of(SECOND_ENTRY);
  header->thread_name_count = 3;
  header->malloc.moment_count = header->missing_count = header->command_size = 1;
  header->has_histograms = true;
  header->raw_version = MEMPROF_RAW_VERSION_NEWEST;
  header->run.flags = MEMPROF_RUN_COUNTED_ACCESSES;
  AT(mp_thread_totals, THREAD_TOTALS).thread =
      (struct memprof_thread){.id = 1, .name = 2, .allocations = 1};
  AT(mp_listed_segment, SEGMENT) = (struct mp_listed_segment){0, 1, {.start = 1, .end = 99}};
  AT(mp_frame, FRAME).frame = 50;
  AT(mp_stack_chunk, RUN).frames[0] = ref_of(FRAME);
  AT(mp_stack_entry, FIRST_ENTRY) = (struct mp_stack_entry){.number = 1,
                                                            .first_number = 1,
                                                            .extras = ref_of(EXTRAS),
                                                            .outer = ref_of(RUN),
                                                            .thread_name = 2,
                                                            .depth = 9,
                                                            .tally = tally};
  AT(mp_stack_entry, SECOND_ENTRY) = (struct mp_stack_entry){.number = 2,
                                                             .first_number = 1,
                                                             .older = ref_of(FIRST_ENTRY),
                                                             .thread_name = 3,
                                                             .tally = tally};
  AT(mp_extras, EXTRAS) = (struct mp_extras){
      .shards = ref_of(SHARD), .departed = ref_of(DEPARTED), .histogram = {ref_of(PIECE), 2}};
  AT(mp_shard, SHARD) = AT(mp_shard, DEPARTED) =
      (struct mp_shard){.entry = ref_of(FIRST_ENTRY), .tally = tally};
  AT(mp_histogram_piece, PIECE).counts[0] = 5;
  AT(mp_mapper, MAPPER) = (struct mp_mapper){ref_of(FIRST_ENTRY), 0, true, 1, 4096, .name = "name"};
  header->resident.newest_mapper = ref_of(MAPPER);
  header->resident.rss_sample_number = header->resident.rss_sample_count = 1;
  header->resident.named[0] = (struct memprof_named){MEMPROF_IN_FILES, 1, "file"};
  header->resident.pins[0] = (struct mp_pin){ref_of(SECOND_ENTRY), {.pinned = 1}};
  header->pools[1] = POOL;
  struct mp_heap_totals *pool = (struct mp_heap_totals *)(ledger + sizeof(uint64_t) * POOL);
  pool->newest_entry = ref_of(FIRST_ENTRY);
  pool->newest_thread_totals = ref_of(THREAD_TOTALS);
}

static void change(const uint8_t *bytes) {
  const size_t word = bytes[1] | (size_t)bytes[2] << 8;
  const struct mp_range parts[] = {
      {0, offsetof(struct mp_ledger_header, last_file)},
      {offsetof(struct mp_ledger_header, thread_name_count), 2 * PLACE},
      {0, sizeof(struct mp_ledger_header)},
      {offsetof(struct mp_ledger_header, resident), PLACE},
      {offsetof(struct mp_ledger_header, malloc), PLACE},
      {sizeof(uint64_t) * POOL, PLACE},
      {BODY, 2 * PLACE * PLACES}};
  const struct mp_range part = parts[MIN(bytes[0] % 16u, G_N_ELEMENTS(parts) - 1)];
  uint32_t value;
  memcpy(&value, bytes + 3, sizeof value);
  if (bytes[0] & 16)
    value = ref_of(value % PLACES);
  memcpy(ledger + part.start + word * sizeof value % part.size, &value, sizeof value);
}

static void check_readable(int file) {
  const size_t size = (size_t)lseek(file, 0, SEEK_CUR);
  void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  struct raw_parts parts;
  g_autoptr(GError) error = NULL;
  struct profile *profile = profile_new();
  if (!raw_parts_find((struct byte_range){bytes, size}, 0, &parts, &error) || parts.size != size ||
      !profile_read_one(profile, &parts, &error))
    g_error("%s", error ? error->message : "data follows the profile");
  profile_free(profile);
  munmap(bytes, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  make_sound();
  for (size_t at = 0; at + CHANGE <= size; at += CHANGE)
    change(data + at);
  g_autofree struct taken_snapshot *taken = g_new0(struct taken_snapshot, 1);
  FILE *file = fdopen(memfd_create("profile", 0), "w");
  if (!snapshot_of_memory(taken, ledger, sizeof ledger, sizeof ledger, size % 2, 1))
    abort();
  // The zeros of histograms may rightly make a file larger than is quick to check.
  if (mp_snapshot_conclude(&taken->snapshot) &&
      mp_raw_size(&taken->snapshot.source, MEMPROF_RAW_VERSION_NEWEST) < 4 * MP_MIB &&
      write_taken_snapshot(file, taken, NULL, NULL) && !fflush(file))
    check_readable(fileno(file));
  else if (size < CHANGE)
    abort();
  fclose(file);
  g_free(taken->workspace);
  return 0;
}
