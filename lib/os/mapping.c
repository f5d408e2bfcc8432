#include "os/mapping.h"

#include "base/heapsort.h"
#include "os/memory_limits.h"
#include "os/system_call.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static bool use_named_files, has_started, is_future_locked;

enum { LISTED_CAPACITY = 1 << 20 };
static struct mp_range *listed;
static size_t listed_count;

bool mp_map_keep_list(void) {
  const size_t size = LISTED_CAPACITY * sizeof *listed;
  return (listed = mp_map(size, "memprof mappings", MP_MAP_SPARSE)) && mp_map_adopt(listed, size);
}

void *mp_map_adopt(void *start, size_t size) {
  const size_t place = listed ? MP_FETCH_ADD(listed_count, 1) : 0;
  if (place >= LISTED_CAPACITY) {
    MP_SYSTEM(munmap, start, size);
    return NULL;
  }
  mp_limits_note_mapped(size);
  if (listed) {
    listed[place].size = size;
    MP_STORE(listed[place].start, (uintptr_t)start);
    MP_SYSTEM(madvise, start, size, MADV_DONTFORK);
  }
  return start;
}

// Each system call stops the thread for the tool, so adjacent mappings are unmapped together. The
// first entry is the list's own mapping, and an entry that starts at 0 is unmapped already.
void mp_map_drop_all(void) {
  const size_t count = mp_min(listed_count, LISTED_CAPACITY);
  struct mp_range joined = {0, 0};
  mp_sort_by_address(listed + 1, count - 1, sizeof *listed);
  for (const struct mp_range *each = listed + count - 1; each > listed && each->start; each--) {
    if (joined.size && mp_round_up(mp_range_end(*each), MP_PAGE_SIZE) != joined.start)
      MP_SYSTEM(munmap, joined.start, joined.size), joined.size = 0;
    joined = (struct mp_range){each->start, mp_round_up(each->size, MP_PAGE_SIZE) + joined.size};
  }
  if (joined.size)
    MP_SYSTEM(munmap, joined.start, joined.size);
  MP_SYSTEM(munmap, listed, listed->size);
}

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

void *mp_map(size_t size, const char *name, unsigned flags) {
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
    return NULL;

  if (!has_started)
    MP_SYSTEM(prctl, PR_SET_VMA, PR_SET_VMA_ANON_NAME, start, size, name);
  MP_SYSTEM(madvise, start, size, MADV_DONTDUMP);
  if (flags & MP_MAP_SPARSE)
    MP_SYSTEM(madvise, start, size, MADV_NOHUGEPAGE);
  if (flags & MP_MAP_GROWING && size > 2 * MP_HUGE_PAGE_SIZE &&
      MP_PAGE_SIZE == MP_SMALLEST_PAGE_SIZE) // With larger pages, huge ones are too large.
    MP_SYSTEM(madvise, start + (long)MP_HUGE_PAGE_SIZE, size - MP_HUGE_PAGE_SIZE, MADV_HUGEPAGE);
  if (flags & MP_MAP_DENSE) {
    MP_SYSTEM(madvise, start, size, MADV_HUGEPAGE);
    MP_SYSTEM(madvise, start, size, MADV_POPULATE_WRITE);
  }
  return mp_map_adopt((void *)start, size);
}

void mp_unmap(void *start, size_t size) {
  for (size_t place = mp_min(MP_LOAD(listed_count), LISTED_CAPACITY); start && place--;)
    if (MP_LOAD(listed[place].start) == (uintptr_t)start) {
      MP_STORE(listed[place].start, 0);
      break;
    }
  if (start && !MP_SYSTEM(munmap, start, size))
    mp_limits_note_unmapped(size);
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
