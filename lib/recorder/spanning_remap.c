#include "recorder/spanning_remap.h"

#include "os/system_call.h"

#include <sys/mman.h>

// The range must be followed by a mapped page, so that it cannot grow. The error then tells.
static bool is_in_one_region(uintptr_t start, size_t size) {
  return MP_SYSTEM(mremap, start, size, size + MP_PAGE_SIZE, 0) != -EFAULT;
}

// The size of the range's first region, but without the range's last page unless that is all.
static size_t first_step(uintptr_t start, size_t size) {
  size_t fitting = 1, spanning = size / MP_PAGE_SIZE; // In pages.
  while (fitting + 1 < spanning) {
    const size_t middle = (fitting + spanning) / 2;
    *(is_in_one_region(start, middle * MP_PAGE_SIZE) ? &fitting : &spanning) = middle;
  }
  return fitting * MP_PAGE_SIZE;
}

static bool move(uintptr_t from, size_t old_size, size_t size, long flags, uintptr_t to) {
  return !mp_system_failed(
      MP_SYSTEM(mremap, from, old_size, size, flags | MREMAP_MAYMOVE | MREMAP_FIXED, to));
}

// Returns the bytes that were moved.
static size_t move_regions(uintptr_t from, size_t size, long flags, uintptr_t to) {
  size_t done = 0;
  for (size_t step; done < size; done += step) {
    step = first_step(from + done, size - done);
    if (!move(from + done, step, step, flags, to + done))
      break;
  }
  return done;
}

// The last page moves first, and takes the growth with it, for which memory may be short. The rest
// can fail only at vm.max_map_count.
static bool move_all(struct mp_range old, size_t size, long flags, uintptr_t to) {
  const size_t head = mp_min(old.size, size) - MP_PAGE_SIZE;
  if (!move(old.start + head, MP_PAGE_SIZE, size - head, flags, to + head)) {
    MP_SYSTEM(munmap, to, size);
    return false;
  }
  const size_t done = move_regions(old.start, head, flags, to);
  if (done == head)
    return true;
  MP_SYSTEM(munmap, to + done, head - done);
  move(to + head, size - head, MP_PAGE_SIZE, 0, old.start + head);
  move_regions(to, done, 0, old.start);
  return false;
}

long mp_spanning_remap(struct mp_range old, size_t size, long flags, uintptr_t wanted) {
  if (size > old.size && !(flags & MREMAP_FIXED)) {
    const long grown = MP_SYSTEM(mremap, mp_range_end(old) - MP_PAGE_SIZE, MP_PAGE_SIZE,
                                 MP_PAGE_SIZE + size - old.size, 0);
    if (grown != -ENOMEM || !(flags & MREMAP_MAYMOVE))
      return mp_system_failed(grown) ? grown : (long)old.start;
  }
  const long start =
      MP_SYSTEM(mmap, flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? wanted : 0, size, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | (flags & MREMAP_FIXED ? MAP_FIXED : 0), -1, 0);
  if (mp_system_failed(start))
    return start;
  if (!move_all(old, size, flags, (uintptr_t)start))
    return -ENOMEM;
  if (size < old.size)
    MP_SYSTEM(munmap, old.start + size, old.size - size);
  return start;
}
