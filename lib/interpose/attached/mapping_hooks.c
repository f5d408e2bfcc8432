#include "interpose/attached/mapping_hooks.h"

#include "interpose/detour/detours.h"
#include "interpose/detour/presence.h"
#include "interpose/preload/tracking.h"
#include "loader/loaded_objects.h"
#include "recorder/mappings.h"
#include "recorder/watches.h"

#include <sys/mman.h>

static struct mp_range libc;

void mp_mapping_hooks_start(void) { libc = mp_loaded_libc().extent; }

// mp_hook_enter(), except that it also returns false for a call from libc.
MP_INLINE bool enter_unless_libc(const void *return_address) {
  if (!mp_hook_enter())
    return false;
  if (!mp_range_holds(libc, (uintptr_t)return_address))
    return true;
  mp_hook_leave();
  return false;
}

static bool is_allocator(const void *return_address) {
  return mp_is_in_allocator || mp_is_built_in_code((uintptr_t)return_address);
}

// Records a new mapping as the allocator's, or else as the calling stack's.
static void add(struct mp_range range, struct mp_caller caller) {
  if (is_allocator((const void *)mp_caller_return_address(caller)))
    mp_mapping_add(range, MEMPROF_IN_ALLOCATOR, NULL);
  else
    mp_mapping_add(range, MEMPROF_IN_MAPPINGS, &caller);
}

// Mappings that a mark has kept apart stay apart after detaching, when nothing could help an
// mremap() across them. So for `--idle`, a mapping goes where it touches no other. Returns that
// place, or 0.
static uintptr_t find_lone_place(size_t size, int flags, const void *return_address) {
  if (!mp_mapping_takes_mark(flags) ||
      flags & ~(MAP_TYPE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_POPULATE | MAP_LOCKED | MAP_STACK) ||
      !enter_unless_libc(return_address))
    return 0;
  const uintptr_t place = is_allocator(return_address) ? 0 : mp_mapping_find_lone_place(size);
  mp_hook_leave();
  return place;
}

// The call itself is made outside the hook's count, since with MAP_POPULATE it may take longer than
// the tool waits to detach. `moved_offset` has the bits of the sixth argument; see mp_slot.
MP_UNRECORDED static size_t hook_mmap(size_t wanted, size_t size, size_t protection, size_t flags,
                                      size_t file, size_t trampoline, double moved_offset) {
  size_t offset;
  __builtin_memcpy(&offset, &moved_offset, sizeof offset);
  const size_t lone = wanted ? 0 : find_lone_place(size, (int)flags, __builtin_return_address(0));
  const size_t start =
      ((mp_own_function *)trampoline)(lone ?: wanted, size, protection, flags, file, offset);
  if (start != SIZE_MAX && enter_unless_libc(__builtin_return_address(0))) {
    add((struct mp_range){start, mp_mapped_size(size, (int)flags)}, MP_CALLER());
    if (mp_mapping_takes_mark((int)flags))
      mp_mapping_mark(start, lone && start == lone);
    mp_hook_leave();
  }
  return start;
}

// A range beyond the address space is ignored, since the kernel will refuse it.
MP_UNRECORDED static size_t hook_munmap(size_t start, size_t size, size_t c, size_t d, size_t e,
                                        size_t trampoline) {
  if (size <= mp_excess((size_t)1 << MP_ADDRESS_BITS, start) &&
      enter_unless_libc(__builtin_return_address(0))) {
    mp_mappings_remove((struct mp_range){start, size});
    mp_hook_leave();
  }
  return ((mp_own_function *)trampoline)(start, size, c, d, e, 0);
}

// A mapping from before attaching has no extent, and goes to the stack that first remaps it.
MP_UNRECORDED static size_t hook_mremap(size_t old, size_t old_size, size_t size, size_t flags,
                                        size_t wanted, size_t trampoline) {
  mp_own_function *const original = (mp_own_function *)trampoline;
  if (!enter_unless_libc(__builtin_return_address(0)))
    return original(old, old_size, size, flags, wanted, 0);
  const struct mp_mapping before =
      mp_mapping_before_remap((struct mp_range){old, old_size}, (int)flags);
  const size_t start = original(old, old_size, size, flags, wanted, 0);
  if (!mp_mapping_after_remap(before, old_size, (long)start, size) && start != SIZE_MAX)
    add((struct mp_range){start, size}, MP_CALLER());
  mp_hook_leave();
  return start;
}

MP_UNRECORDED static size_t hook_madvise(size_t start, size_t size, size_t advice, size_t d,
                                         size_t e, size_t trampoline) {
  if (mp_watches_are_on && enter_unless_libc(__builtin_return_address(0))) {
    if (!is_allocator(__builtin_return_address(0)))
      mp_mappings_before_advice((struct mp_range){start, size}, (int)advice);
    mp_hook_leave();
  }
  return ((mp_own_function *)trampoline)(start, size, advice, d, e, 0);
}

mp_own_function *mp_mapping_hook_for(unsigned function) {
#define CHOOSE(name)                                                                               \
  if (function == MP_MAPPING_##name)                                                               \
    return (mp_own_function *)(void (*)(void))hook_##name;
  MP_MAPPING_FUNCTIONS(CHOOSE)
  return NULL;
}
