#include "recorder/ledger.h"

#include "base/bytes.h"
#include "blocks/record.h"
#include "loader/modules.h"
#include "os/mapping.h"
#include "os/memory_limits.h"
#include "os/system_call.h"
#include "recorder/own_mappings.h"

#include <sys/mman.h>

// The ledger is mapped in pieces: single granules up to this size, and then huge pages.
#define SMALL_SIZE (2 * MP_HUGE_PAGE_SIZE)
// A thread reserves this much of the ledger at a time, so that it seldom writes the shared counter.
#define BUFFER_SIZE (4 * MP_KIB)

_Static_assert(sizeof(struct mp_ledger_header) < MP_LEDGER_GRANULE, "the header must fit");

bool mp_forks_are_noticed;

static size_t piece_size_at(size_t offset) {
  return offset < SMALL_SIZE ? MP_LEDGER_GRANULE : MP_HUGE_PAGE_SIZE;
}

// A shared mapping can be extended with no descriptor, by mapping its last page again with more.
static char *map_following(char *last_page, size_t size) {
  mp_limits_make_room(MP_PAGE_SIZE + size);
  long start = MP_SYSTEM(mremap, last_page, 0, MP_PAGE_SIZE + size, MREMAP_MAYMOVE);
  if (mp_system_failed(start))
    return NULL;
  MP_SYSTEM(munmap, start, MP_PAGE_SIZE);
  return mp_map_adopt((char *)start + MP_PAGE_SIZE, size);
}

static void keep_from_children(void *piece, size_t size) {
  if (mp_forks_are_noticed)
    mp_map_keep_from_children(piece, size);
}

// Requires the previous piece to be mapped. Racing threads agree by an exchange on its first
// granule.
static bool map_piece(struct mp_ledger *ledger, size_t offset) {
  const size_t size = piece_size_at(offset), start = mp_round_down(offset, size);
  char **granules = &ledger->view.granules[start / MP_LEDGER_GRANULE],
       *piece = MP_ACQUIRE(*granules);
  if (!piece) {
    char *made =
        ledger->is_shared
            ? map_following(MP_ACQUIRE(granules[-1]) + MP_LEDGER_GRANULE - MP_PAGE_SIZE, size)
            : mp_map(size, "memprof ledger", size > MP_LEDGER_GRANULE ? MP_MAP_DENSE : 0);
    if (!made)
      return false;
    keep_from_children(made, size);
    if (MP_COMPARE_EXCHANGE(*granules, piece, made))
      piece = made;
    else
      mp_unmap(made, size);
  }
  for (size_t index = 1; index < size / MP_LEDGER_GRANULE; index++)
    MP_RELEASE(granules[index], piece + index * MP_LEDGER_GRANULE);
  uint64_t known = MP_LOAD(ledger->view.header->mapped_size);
  while (known < start + size &&
         !MP_COMPARE_EXCHANGE(ledger->view.header->mapped_size, known, start + size)) {
  }
  return true;
}

static bool refill_buffer(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer, size_t size) {
  size_t used = MP_LOAD(ledger->used), start;
  do {
    start = used % MP_LEDGER_GRANULE + size > MP_LEDGER_GRANULE
                ? mp_round_up(used, MP_LEDGER_GRANULE)
                : used;
    if (start + size > MP_LEDGER_CAPACITY ||
        ledger->first_key + start / sizeof(uint64_t) + size > MP_KEY_MAX ||
        (start % MP_LEDGER_GRANULE == 0 && !map_piece(ledger, start)))
      return false;
  } while (!MP_COMPARE_EXCHANGE(ledger->used, used, start + size));
  // If the new space directly follows the old buffer, keep the old buffer's remainder.
  bool follows = start == buffer->end && start % MP_LEDGER_GRANULE;
  *buffer = (struct mp_ledger_buffer){follows ? buffer->next : start, start + size};
  return true;
}

mp_ref mp_ledger_take(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer, size_t size,
                      size_t alignment) {
  if (mp_round_up(buffer->next, alignment) + size > buffer->end &&
      !refill_buffer(ledger, buffer, mp_round_up(size, BUFFER_SIZE)))
    return 0;
  const size_t start = mp_round_up(buffer->next, alignment);
  buffer->next = start + size;
  return (mp_ref)(start / sizeof(uint64_t));
}

struct mp_ledger *mp_ledger_open(void *shared, const struct mp_ledger *parent,
                                 enum mp_counting counting) {
  static const char other_threads[MP_THREAD_NAME_SIZE] = MEMPROF_OTHER_THREADS;
  struct mp_ledger *ledger = mp_map(sizeof *ledger, "memprof ledger index", MP_MAP_SPARSE);
  char *first = shared ?: mp_map(MP_LEDGER_GRANULE, "memprof ledger", 0);
  if (!ledger || !first)
    return NULL;
  keep_from_children(first, MP_LEDGER_GRANULE);
  ledger->first_key =
      parent ? parent->first_key + parent->used / sizeof(uint64_t) : MP_PAUSED_KEY + 1;
  ledger->is_shared = shared;
  ledger->used = mp_round_up(sizeof(struct mp_ledger_header), BUFFER_SIZE);
  ledger->view.header = (struct mp_ledger_header *)first;
  ledger->view.header->mapped_size = MP_LEDGER_GRANULE;
  ledger->view.counting = counting;
  ledger->view.granules[0] = first;
  mp_ledger_name_thread(ledger, other_threads);
  refill_buffer(ledger, &ledger->last_resort_buffer, BUFFER_SIZE);
  mp_own_mappings_mirror(ledger);
  mp_ledger_list_modules(ledger, &ledger->live_scan_buffer);
  return ledger;
}

void mp_ledger_map_placeholder(struct mp_ledger *ledger) {
  ledger->is_shared = false;
  for (size_t index = 0; index < MP_COUNT(ledger->view.granules) && ledger->view.granules[index];
       index++)
    MP_SYSTEM(mmap, ledger->view.granules[index], MP_LEDGER_GRANULE, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

struct mp_extras *mp_extras_of(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer,
                               struct mp_stack_entry *entry) {
  mp_ref extras = MP_ACQUIRE(entry->extras);
  mp_ref made =
      extras ? 0 : mp_ledger_take(ledger, buffer, sizeof(struct mp_extras), sizeof(uint64_t));
  if (made && MP_COMPARE_EXCHANGE(entry->extras, extras, made))
    extras = made;
  return extras ? mp_ledger_at(&ledger->view, extras) : NULL;
}

static void list_segment(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer,
                         const struct mp_segment *segment) {
  const size_t path_size = mp_min(mp_text_length(segment->path) + 1, PATH_MAX);
  mp_ref ref = mp_ledger_take(ledger, buffer, sizeof(struct mp_listed_segment) + path_size,
                              sizeof(uint64_t));
  if (!ref)
    return;
  struct mp_listed_segment *listed = mp_ledger_at(&ledger->view, ref);
  *listed = (struct mp_listed_segment){0, (uint32_t)path_size, segment->raw, segment->file_offset,
                                       segment->stamp};
  MP_FETCH_ADD(ledger->workspace, sizeof *segment + path_size);
  mp_move(listed + 1, segment->path, path_size);
  mp_ledger_push(&ledger->view.header->newest_segment, &listed->older, ref);
}

void mp_ledger_list_modules(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer) {
  for (const struct mp_module *last = MP_ACQUIRE(ledger->last_listed), *module;
       (module = last ? mp_module_next(last) : mp_modules_first());) {
    if (!MP_COMPARE_EXCHANGE(ledger->last_listed, last, module))
      continue;
    struct mp_segment segment;
    for (size_t index = 0; index < module->header_count; index++)
      if (mp_module_segment(module, index, &segment))
        list_segment(ledger, buffer, &segment);
    last = module;
  }
}

// Racing threads may add a name twice. Readers treat the two as one.
uint16_t mp_ledger_name_thread(struct mp_ledger *ledger, const char *name) {
  struct mp_ledger_header *header = ledger->view.header;
  uint32_t count = MP_ACQUIRE(header->thread_name_count);
  for (uint32_t index = 0; index < count; index++)
    if (MP_ACQUIRE(ledger->is_name_complete[index]) &&
        mp_bytes_equal(header->thread_names[index], name, MP_THREAD_NAME_SIZE))
      return (uint16_t)(index + 1);
  do
    if (count >= MP_THREAD_NAME_CAPACITY)
      return MP_OTHER_THREADS;
  while (!MP_COMPARE_EXCHANGE(header->thread_name_count, count, count + 1));
  mp_move(header->thread_names[count], name, MP_THREAD_NAME_SIZE);
  MP_RELEASE(ledger->is_name_complete[count], true);
  return (uint16_t)(count + 1);
}

MP_COLD void mp_ledger_note_loss(struct mp_ledger *ledger, uint64_t size, uint64_t weight) {
  MP_FETCH_ADD(ledger->view.header->malloc.unrecorded_blocks, weight);
  MP_FETCH_ADD(ledger->view.header->malloc.unrecorded_bytes, size * weight);
}
