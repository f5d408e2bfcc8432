#include "os/mapping.h"

#include "base/bytes.h"
#include "base/heapsort.h"
#include "os/memory_limits.h"
#include "os/system_call.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static bool use_named_files, has_started, is_future_locked;

// The list of mappings is an array of slots, mapped in chunks. A chunk's first slot describes the
// chunk. A thread owns a slot from its exchange of `start` until it stores 0 there, with release.
// It stores `size` last and clears it first, for the acquiring load in mp_map_listed().
enum { CHUNK_SLOTS = 4096, NOT_INHERITED = 1 }; // The flag is in the low bit of `size`.
#define CHUNK_SIZE (CHUNK_SLOTS * sizeof(struct mp_range))
static struct mp_range *chunks[MP_MAP_SLOT_LIMIT / CHUNK_SLOTS];
static size_t slot_count, first_free_hint;
static bool is_all_kept_from_children;
static void (*observer)(size_t slot);

// The cache of mappings. An entry is 0, or an address plus the mapping's number of smallest pages.
// Entries change hands by exchanges that both acquire and release.
static uintptr_t cache[32];
static size_t next_evicted;
static bool is_caching;

void mp_map_end_start_up(void) { has_started = true; }

void mp_map_use_named_files(void) { use_named_files = true; }

// Returns a memory file of this size, or a negative number if none is wanted or available.
static long open_named_file(const char *name, size_t size) {
  struct rlimit limit = {0, 0}; // Exceeding this limit would raise SIGXFSZ.
  if (!use_named_files || MP_SYSTEM(getrlimit, RLIMIT_FSIZE, &limit) || limit.rlim_cur < size)
    return -1;
  long file = MP_SYSTEM(memfd_create, name, MFD_CLOEXEC);
  if (file >= 0 && MP_SYSTEM(ftruncate, file, size)) {
    MP_SYSTEM(close, file);
    return -1;
  }
  return file;
}

void mp_map_set_future_locked(bool is_locked) { MP_STORE(is_future_locked, is_locked); }

bool mp_map_is_future_locked(void) { return MP_LOAD(is_future_locked); }

void mp_map_keep_unlocked(void *start, size_t size) {
  if (mp_map_is_future_locked())
    MP_SYSTEM(munlock, start, size);
}

// After mlockall(MCL_FUTURE), the kernel would populate a new mapping and charge it to
// RLIMIT_MEMLOCK. It does neither when an unlocked mapping grows, so this maps one page, unlocks it
// and enlarges it.
static long map_unlocked(size_t size, int protection, int kind, long file) {
  const size_t first_size = mp_sandbox_allows(SYS_mremap, NULL) ? MP_PAGE_SIZE : size;
  const long first = MP_SYSTEM(mmap, NULL, first_size, PROT_NONE, kind, file, 0);
  if (mp_system_failed(first))
    return first;
  MP_SYSTEM(munlock, first, first_size);
  const long start =
      first_size == size ? first : MP_SYSTEM(mremap, first, first_size, size, MREMAP_MAYMOVE);
  if (mp_system_failed(start)) {
    MP_SYSTEM(munmap, first, first_size);
    return start;
  }
  const long error = MP_SYSTEM(mprotect, start, size, protection);
  if (error)
    MP_SYSTEM(munmap, start, size);
  return error ?: start;
}

static long map_anywhere(size_t size, int protection, int kind, long file) {
  return mp_map_is_future_locked() ? map_unlocked(size, protection, kind, file)
                                   : MP_SYSTEM(mmap, NULL, size, protection, kind, file, 0);
}

// Maps memory without listing it. Returns its address, or a negated errno value.
static long map_unlisted(size_t size, const char *name, unsigned flags) {
  mp_limits_make_room(size);
  long file = open_named_file(name, size);
  int protection = flags & MP_MAP_INACCESSIBLE ? PROT_NONE : PROT_READ | PROT_WRITE;
  int kind = MAP_PRIVATE | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0);
  long start = -EINVAL;
  // The kernel counts a MAP_GROWSDOWN mapping as stack, and not against RLIMIT_DATA. The mapping
  // never really grows, because it is larger than RLIMIT_STACK.
  if (size >= MP_LEAST_RESERVATION && protection != PROT_NONE && file < 0)
    start = map_anywhere(size, protection, kind | MAP_GROWSDOWN, -1);
  if (mp_system_failed(start))
    start = map_anywhere(size, protection, kind, file < 0 ? -1 : file);
  if (file >= 0)
    MP_SYSTEM(close, file);
  if (mp_system_failed(start))
    return start;

  if (!has_started)
    MP_SYSTEM(prctl, PR_SET_VMA, PR_SET_VMA_ANON_NAME, start, size, name);
  MP_SYSTEM(madvise, start, size, MADV_DONTDUMP);
  if (flags & MP_MAP_SPARSE)
    MP_SYSTEM(madvise, start, size, MADV_NOHUGEPAGE);
  return start;
}

// `slot` is below `slot_count`, or its chunk is otherwise known to exist.
static struct mp_range *slot_at(size_t slot) {
  return MP_ACQUIRE(chunks[slot / CHUNK_SLOTS]) + slot % CHUNK_SLOTS;
}

// Maps the chunk that has `slot`, unless it exists. Returns false when out of memory.
static bool provide_slot(size_t slot) {
  if (slot >= MP_MAP_SLOT_LIMIT)
    return false;
  struct mp_range *known = MP_ACQUIRE(chunks[slot / CHUNK_SLOTS]);
  if (known)
    return true;
  const long start = map_unlisted(CHUNK_SIZE, "memprof mappings", MP_MAP_SPARSE);
  if (mp_system_failed(start))
    return false;
  *(struct mp_range *)start = (struct mp_range){(uintptr_t)start, CHUNK_SIZE};
  if (is_all_kept_from_children)
    MP_SYSTEM(madvise, start, CHUNK_SIZE, MADV_DONTFORK);
  if (MP_COMPARE_EXCHANGE(chunks[slot / CHUNK_SLOTS], known, (struct mp_range *)start))
    mp_limits_note_mapped(CHUNK_SIZE);
  else
    MP_SYSTEM(munmap, start, CHUNK_SIZE);
  return true;
}

// Stores the size of a slot that the caller owns, and tells the observer.
static void set_size(size_t slot, size_t size) {
  MP_RELEASE(slot_at(slot)->size, size);
  void (*const notify)(size_t) = MP_LOAD(observer);
  if (notify)
    notify(slot);
}

// Puts a mapping in a free slot. Returns false if there is none.
static bool list(uintptr_t start, size_t size) {
  for (size_t slot = MP_LOAD(first_free_hint); provide_slot(slot); slot++) {
    uintptr_t unused = 0;
    if (MP_LOAD(slot_at(slot)->start) || !MP_COMPARE_EXCHANGE(slot_at(slot)->start, unused, start))
      continue;
    MP_STORE(first_free_hint, slot + 1);
    for (size_t count = MP_LOAD(slot_count);
         count <= slot && !MP_COMPARE_EXCHANGE(slot_count, count, slot + 1);) {
    }
    set_size(slot, mp_round_up(size, MP_PAGE_SIZE));
    return true;
  }
  return false;
}

// Frees a slot that the caller owns.
static void unlist(size_t slot) {
  set_size(slot, 0);
  MP_RELEASE(slot_at(slot)->start, 0);
  MP_STORE(first_free_hint, mp_min(MP_LOAD(first_free_hint), slot));
}

// Returns the slot of the mapping at `start`, or SIZE_MAX. Temporary mappings are near the end.
static size_t find_slot(const void *start) {
  size_t slot = mp_map_slot_count();
  while (slot-- && MP_LOAD(slot_at(slot)->start) != (uintptr_t)start) {
  }
  return slot;
}

size_t mp_map_slot_count(void) { return MP_ACQUIRE(slot_count); }

struct mp_range mp_map_listed(size_t slot) {
  const size_t size = MP_ACQUIRE(slot_at(slot)->size) & ~(size_t)NOT_INHERITED;
  return (struct mp_range){size ? MP_LOAD(slot_at(slot)->start) : 0, size};
}

void mp_map_observe(void (*on_change)(size_t slot)) { MP_STORE(observer, on_change); }

void *mp_map_adopt(void *start, size_t size) {
  if (!list((uintptr_t)start, size)) {
    MP_SYSTEM(munmap, start, size);
    return NULL;
  }
  mp_limits_note_mapped(size);
  if (is_all_kept_from_children)
    MP_SYSTEM(madvise, start, size, MADV_DONTFORK);
  return start;
}

void mp_map_keep_from_children(void *start, size_t size) {
  const size_t slot = find_slot(start);
  if (!MP_SYSTEM(madvise, start, size, MADV_DONTFORK) && slot != SIZE_MAX)
    MP_STORE(slot_at(slot)->size, MP_LOAD(slot_at(slot)->size) | NOT_INHERITED);
}

void mp_map_keep_all_from_children(void) { is_all_kept_from_children = true; }

void mp_map_after_fork(void) {
  mp_map_set_future_locked(false); // A child inherits no memory locks.
  for (size_t slot = mp_map_slot_count(); slot--;)
    if (MP_LOAD(slot_at(slot)->size) & NOT_INHERITED)
      unlist(slot);
}

// Unmaps the mappings of these slots. Each system call stops the thread for the tool, so adjacent
// mappings are unmapped together.
static void drop_slots(struct mp_range *slots, size_t count) {
  struct mp_range joined = {0, 0};
  mp_sort_by_address(slots, count, sizeof *slots);
  while (count-- && slots[count].start) {
    const struct mp_range each = {slots[count].start, slots[count].size & ~(size_t)NOT_INHERITED};
    if (joined.size && mp_range_end(each) != joined.start)
      MP_SYSTEM(munmap, joined.start, joined.size), joined.size = 0;
    joined = (struct mp_range){each.start, each.size + joined.size};
  }
  if (joined.size)
    MP_SYSTEM(munmap, joined.start, joined.size);
}

void mp_map_drop_all(void) {
  for (size_t index = 0; index < MP_COUNT(chunks) && chunks[index]; index++) {
    drop_slots(chunks[index] + 1,
               mp_excess(mp_min(mp_excess(slot_count, index * CHUNK_SLOTS), CHUNK_SLOTS), 1));
    MP_SYSTEM(munmap, chunks[index], CHUNK_SIZE);
  }
}

static void unmap(void *start, size_t size) {
  const size_t slot = start ? find_slot(start) : SIZE_MAX;
  if (slot != SIZE_MAX)
    unlist(slot);
  if (start && !MP_SYSTEM(munmap, start, size))
    mp_limits_note_unmapped(size);
}

static bool is_cacheable(size_t size) {
  return MP_LOAD(is_caching) && size && size <= MP_LARGEST_CACHED_MAPPING;
}

static size_t pages_of(size_t size) {
  return mp_round_up(size, MP_SMALLEST_PAGE_SIZE) / MP_SMALLEST_PAGE_SIZE;
}

static void *take_cached(size_t size) {
  for (size_t index = 0; index < MP_COUNT(cache); index++) {
    uintptr_t entry = MP_LOAD(cache[index]);
    if (entry % MP_SMALLEST_PAGE_SIZE == pages_of(size) &&
        MP_COMPARE_EXCHANGE(cache[index], entry, 0))
      return (void *)(entry - pages_of(size));
  }
  return NULL;
}

static void replace_cached(size_t index, uintptr_t entry) {
  const uintptr_t old = MP_EXCHANGE(cache[index], entry), pages = old % MP_SMALLEST_PAGE_SIZE;
  unmap((void *)(old - pages), pages * MP_SMALLEST_PAGE_SIZE);
}

// Most pages have never been written. Reading those is quick, and gives them no memory.
static void clear_written_pages(uint64_t *words, size_t pages) {
  enum { PAGE_WORDS = MP_SMALLEST_PAGE_SIZE / sizeof *words };
  for (; pages--; words += PAGE_WORDS) {
    uint64_t any = *words;
    if (!any)
      for (size_t index = 0; index < PAGE_WORDS / 4; index++)
        any |= words[index] | words[index + PAGE_WORDS / 4] | words[index + PAGE_WORDS / 2] |
               words[index + 3 * PAGE_WORDS / 4];
    if (any)
      mp_fill(words, 0, MP_SMALLEST_PAGE_SIZE);
  }
}

static void add_to_cache(void *start, size_t size) {
  size_t index = 0;
  clear_written_pages(start, pages_of(size));
  while (index < MP_COUNT(cache) && MP_LOAD(cache[index]))
    index++;
  replace_cached(index < MP_COUNT(cache) ? index : MP_FETCH_ADD(next_evicted, 1) % MP_COUNT(cache),
                 (uintptr_t)start + pages_of(size));
}

void mp_map_set_caching(bool is_on) {
  MP_STORE(is_caching, is_on);
  for (size_t index = 0; !is_on && index < MP_COUNT(cache); index++)
    replace_cached(index, 0);
}

// The mapping is listed before any page of it is resident.
void *mp_map(size_t size, const char *name, unsigned flags) {
  void *cached = is_cacheable(size) ? take_cached(size) : NULL;
  if (cached)
    return cached;
  const long start = map_unlisted(size, name, flags);
  if (mp_system_failed(start) || !mp_map_adopt((void *)start, size))
    return NULL;
  if (flags & MP_MAP_GROWING && size > 2 * MP_HUGE_PAGE_SIZE &&
      MP_PAGE_SIZE == MP_SMALLEST_PAGE_SIZE) // With larger pages, huge ones are too large.
    MP_SYSTEM(madvise, start + (long)MP_HUGE_PAGE_SIZE, size - MP_HUGE_PAGE_SIZE, MADV_HUGEPAGE);
  if (flags & MP_MAP_DENSE) {
    MP_SYSTEM(madvise, start, size, MADV_HUGEPAGE);
    MP_SYSTEM(madvise, start, size, MADV_POPULATE_WRITE);
  }
  return (void *)start;
}

void mp_unmap(void *start, size_t size) {
  if (start && is_cacheable(size))
    add_to_cache(start, size);
  else
    unmap(start, size);
}

bool mp_map_commit(void *start, size_t size) {
  if (MP_SYSTEM(mprotect, start, size, PROT_READ | PROT_WRITE))
    return false;
  MP_SYSTEM(madvise, start, size, MADV_DODUMP);
  return true;
}

bool mp_map_discard(void *start, size_t size) {
  const uintptr_t low = mp_round_up((uintptr_t)start, MP_PAGE_SIZE),
                  high = mp_round_down((uintptr_t)start + size, MP_PAGE_SIZE);
  return low >= high || !MP_SYSTEM(madvise, low, high - low, MADV_DONTNEED);
}

static bool can_map(size_t size, int protection) {
  const long start = map_anywhere(size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  return !mp_system_failed(start) && !MP_SYSTEM(munmap, start, size);
}

bool mp_map_would_succeed(size_t size) { return can_map(size, PROT_READ | PROT_WRITE); }

bool mp_map_has_address_space(size_t size) { return can_map(size, PROT_NONE); }

// Passes `address` as the new mask of an invalid rt_sigprocmask() call. The kernel reads the mask
// first, so the call fails with EFAULT if the address is unreadable, and otherwise with EINVAL.
static long probe(uintptr_t address) {
  const int no_such_operation = -1;
  return MP_SYSTEM(rt_sigprocmask, no_such_operation, address, NULL, sizeof(uint64_t));
}

// A kernel that rejected the operation first would make every address seem readable.
static bool does_probe_read(void) {
  static bool is_confirmed; // Racing threads store the same value.
  if (!MP_LOAD(is_confirmed) && probe(-MP_LARGEST_PAGE_SIZE) == -EFAULT)
    MP_STORE(is_confirmed, true);
  return MP_LOAD(is_confirmed);
}

bool mp_is_readable(uintptr_t address) {
  return address && probe(mp_untagged(address)) == -EINVAL && does_probe_read();
}
