#include "heap/spill.h"

#include "base/bytes.h"
#include "os/mapping.h"
#include "os/system_call.h"
#include "support/headroom.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>

#define LEAST_ROOM (16 * MP_KIB)
// A scan has about eight arrays that grow with the heap, so they keep at most 4 MiB in memory.
#define LARGEST_IN_MEMORY (512 * MP_KIB)
// Up to here, asking for the headroom would cost a short process more than its whole scan.
#define UNCHECKED_SIZE MP_MIB
// With less than this to spare, the kernel cannot keep enough of the files' pages to make progress.
#define LEAST_HEADROOM (8 * MP_MIB)

// With less room than this, the large folios of the arrays would evict each other.
#define LEAST_FOR_FOLIOS (128 * MP_MIB)

// Returns how many bytes the space's arrays may keep in memory.
static size_t allowance_of(struct spill_space *space) {
  if (!space->allowance) {
    const size_t headroom = memory_headroom("");
    space->allowance = 1 + (headroom < LEAST_HEADROOM ? 0 : headroom / 4 * 3);
  }
  return space->allowance - 1;
}

// Allocates the file's blocks. Exceeding RLIMIT_FSIZE would raise a signal, so that is checked.
static bool extend_file(long file, size_t size) {
  struct rlimit limit = {0, 0};
  return !MP_SYSTEM(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) && size <= limit.rlim_cur &&
         !MP_SYSTEM(fallocate, file, 0, 0, size);
}

// Returns an unlinked file of this size on a disk, or -1. A file in tmpfs cannot be reclaimed.
static long make_file(const struct spill_space *space, size_t size) {
  for (const char *const *folder = space->folders; folder && *folder; folder++) {
    struct statfs system = {.f_type = TMPFS_MAGIC};
    const long file =
        MP_SYSTEM(openat, AT_FDCWD, *folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0)
      continue;
    if (!MP_SYSTEM(fstatfs, file, &system) && system.f_type != TMPFS_MAGIC &&
        system.f_type != RAMFS_MAGIC && extend_file(file, size))
      return file;
    MP_SYSTEM(close, file);
  }
  return -1;
}

// Takes over the result of mmap() or mremap().
static bool adopt(struct spill_array *array, long start, size_t room) {
  if (mp_system_failed(start))
    return false;
  array->items = (void *)start;
  array->room = room;
  return true;
}

// A small array is in memory from mp_map(), which may have it ready, and grows by copying. A larger
// one has a mapping that mremap() may move.
static bool is_small(size_t room) { return room <= MP_LARGEST_CACHED_MAPPING; }

static void unmap(const struct spill_array *array) {
  if (is_small(array->room))
    mp_unmap(array->items, array->room);
  else
    MP_SYSTEM(munmap, array->items, array->room);
}

// Enlarges the array's mapping, or makes the first one in memory.
static bool remap(struct spill_array *array, size_t room) {
  const struct spill_array old = *array;
  if (!is_small(old.room))
    return adopt(array, MP_SYSTEM(mremap, old.items, old.room, room, MREMAP_MAYMOVE), room);
  const long start = is_small(room) ? (long)mp_map(room, "memprof scan", 0) ?: -ENOMEM
                                    : MP_SYSTEM(mmap, NULL, room, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!adopt(array, start, room))
    return false;
  if (old.items)
    mp_move(array->items, old.items, old.room);
  unmap(&old);
  return true;
}

// Moves an array from memory to a new file.
static bool move_to_file(struct spill_array *array, size_t room) {
  const struct spill_array old = *array;
  const long file = allowance_of(array->space) ? make_file(array->space, room) : -1;
  if (file < 0)
    return false;
  if (!adopt(array, MP_SYSTEM(mmap, NULL, room, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0),
             room)) {
    MP_SYSTEM(close, file);
    return false;
  }
  // Where the file system has large folios, this saves most of the page faults.
  if (allowance_of(array->space) >= LEAST_FOR_FOLIOS)
    MP_SYSTEM(madvise, array->items, room, MADV_HUGEPAGE);
  array->file = (int)file + 1;
  if (old.items)
    mp_move(array->items, old.items, old.room);
  unmap(&old);
  array->space->in_memory -= old.room;
  return true;
}

// Enlarges an array in memory, if the allowance has room for that.
static bool grow_in_memory(struct spill_array *array, size_t room) {
  struct spill_space *space = array->space;
  const size_t total = space->in_memory - array->room + room;
  if ((total > UNCHECKED_SIZE && total > allowance_of(space)) || !remap(array, room))
    return false;
  space->in_memory = total;
  return true;
}

// Gives an array a file of `room` bytes, or enlarges the one that it has. Bounded files get half of
// the headroom, since the code of the tool and of the process must stay in memory too.
static bool grow_in_file(struct spill_array *array, size_t room) {
  struct spill_space *space = array->space;
  const size_t total = space->in_files - (array->file ? array->room : 0) + room;
  if ((space->bounds_files && total > allowance_of(space) / 3 * 2) ||
      !(array->file ? extend_file(array->file - 1, room) && remap(array, room)
                    : move_to_file(array, room)))
    return false;
  space->in_files = total;
  return true;
}

// Growing by half keeps the number of system calls logarithmic, and wastes little of the allowance.
bool spill_reserve(struct spill_array *array, size_t size) {
  if (size <= array->room)
    return true;
  const size_t growth = is_small(2 * array->room) ? array->room : array->room / 2,
               room = mp_round_up(mp_max(size, array->room + growth), LEAST_ROOM);
  const bool has_grown = !array->space->has_failed &&
                         (array->file ? grow_in_file(array, room)
                                      : (room > LARGEST_IN_MEMORY && grow_in_file(array, room)) ||
                                            grow_in_memory(array, room));
  array->space->has_failed |= !has_grown;
  return has_grown;
}

void spill_release(const struct spill_array *array) {
  if (array->file)
    MP_SYSTEM(madvise, array->items, array->room, MADV_DONTNEED);
}

void spill_drop(struct spill_array *array) {
  unmap(array);
  if (array->file)
    MP_SYSTEM(close, array->file - 1);
  if (array->items)
    *(array->file ? &array->space->in_files : &array->space->in_memory) -= array->room;
  *array = (struct spill_array){.space = array->space};
}
