#include "interpose/mapping_functions.h"

#include "interpose/allocator_libraries.h"
#include "interpose/unseen_allocators.h"
#include "loader/next_symbol.h"
#include "os/system_call.h"
#include "recorder/mappings.h"
#include "recorder/spanning_remap.h"
#include "recorder/watches.h"
#include "runtime/limit_checks.h"
#include "runtime/rss_polls.h"
#include "runtime/start.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

enum { GUARD_INSTALL = 102 };

bool (*mp_is_allocator_code)(uintptr_t address);

static bool is_followed_allocator(uintptr_t code) {
  return mp_is_in_allocator_library(code) || (mp_is_allocator_code && mp_is_allocator_code(code));
}

static void add(struct mp_range range, bool is_anonymous, struct mp_caller caller) {
  const uintptr_t address = mp_caller_return_address(caller);
  if (is_followed_allocator(address)) {
    mp_mapping_add(range, MEMPROF_IN_ALLOCATOR, NULL);
    return;
  }
  mp_mapping_add(range, MEMPROF_IN_MAPPINGS, &caller);
  if (is_anonymous)
    mp_unseen_allocators_check_mapper(address);
}

// Call before a range is unmapped. A range beyond the address space is ignored, since the kernel
// will refuse it.
static void take_away(struct mp_range range) {
  if (range.size > mp_excess((size_t)1 << MP_ADDRESS_BITS, range.start))
    return;
  mp_poll_rss_before_release(range.size);
  mp_limit_checks_before_unmapping(range.size);
  mp_mappings_remove(range);
}

// A library may implement mmap() with syscall(), as tcmalloc does, so that one mapping is seen
// twice. The outer call records it last, and so its stack is the one that counts.
struct call {
  mp_any_call *next;
  long number;
  const long *words;
  struct mp_range range; // The first two arguments.
  struct mp_caller caller;
};

MP_UNRECORDED static long pass_on(struct call call) {
  const long *words = call.words;
  return call.next(call.number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

// A program that places a mapping beside another is likely to treat the two as one.
static bool has_neighbour(struct mp_range range) {
  return mp_mapping_at(range.start - MP_PAGE_SIZE).range.size ||
         mp_mapping_at(mp_round_up(mp_range_end(range), MP_PAGE_SIZE)).range.size;
}

MP_UNRECORDED static long map(struct call call) {
  const long flags = call.words[3];
  if (flags & MAP_FIXED && mp_mapping_at(call.range.start).range.size)
    mp_poll_rss_before_release(call.range.size);
  if (flags & MAP_ANONYMOUS && call.words[2] & PROT_WRITE &&
      !is_followed_allocator(mp_caller_return_address(call.caller)))
    mp_limit_checks_before_mapping(call.range.size);
  const long start = pass_on(call);
  if (start == -1)
    return start;
  add((struct mp_range){(uintptr_t)start, mp_mapped_size(call.range.size, flags)},
      flags & MAP_ANONYMOUS, call.caller);
  if (mp_mapping_takes_mark(flags))
    mp_mapping_mark((uintptr_t)start,
                    (uintptr_t)start != call.range.start || !has_neighbour(call.range));
  return start;
}

// Follows an mremap() that marks have made fail. The regions stay apart at the new place, so they
// all get `mark`, which brings the next call here too.
static long remap_across_marks(struct call call, int mark, int earlier_error) {
  const size_t size = mp_round_up((size_t)call.words[2], MP_PAGE_SIZE);
  const long start = mp_spanning_remap(
      (struct mp_range){call.range.start, mp_round_up(call.range.size, MP_PAGE_SIZE)}, size,
      call.words[3], (uintptr_t)call.words[4]);
  const bool has_failed = mp_system_failed(start);
  MP_SYSTEM(madvise, has_failed ? (long)call.range.start : start,
            has_failed ? call.range.size : size, mark);
  errno = has_failed ? (int)-start : earlier_error;
  return has_failed ? -1 : start;
}

// Remapped memory is still attributed to the stack that first mapped it.
MP_UNRECORDED static long remap(struct call call) {
  const size_t size = (size_t)call.words[2];
  const long flags = call.words[3];
  mp_poll_rss_before_release(flags & MREMAP_FIXED ? size : mp_excess(call.range.size, size));
  const int mark = mp_watches_are_on ? mp_mappings_mark_in(call.range) : 0, error = errno;
  struct mp_mapping before = mp_mapping_before_remap(call.range, (int)flags);
  long start = pass_on(call);
  if (mark && start == -1 && errno == EFAULT) {
    start = remap_across_marks(call, mark, error);
    before.mark = mark;
    before.range.size = mp_max(before.range.size, call.range.size);
  }
  if (!mp_mapping_after_remap(before, call.range.size, start, size) && start != -1)
    add((struct mp_range){(uintptr_t)start, size}, false, call.caller);
  return start;
}

MP_UNRECORDED static long advise(struct call call) {
  const int advice = (int)call.words[2];
  if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
      advice == MADV_PAGEOUT || advice == MADV_DONTNEED_LOCKED || advice == GUARD_INSTALL)
    mp_poll_rss_before_release(call.range.size);
  if (mp_watches_are_on && !is_followed_allocator(mp_caller_return_address(call.caller)))
    mp_mappings_before_advice(call.range, advice);
  const long result = pass_on(call);
  if (!(int)result && (advice == MADV_DONTFORK || advice == MADV_DOFORK))
    mp_mappings_keep_from_children(call.range, advice == MADV_DONTFORK);
  return result;
}

MP_UNRECORDED long mp_mapping_call(mp_any_call *next, long number, const long arguments[6],
                                   struct mp_caller caller) {
  const struct call call = {
      next, number, arguments, {(uintptr_t)arguments[0], (size_t)arguments[1]}, caller};
  if (!mp_runtime_started)
    return pass_on(call);
  if (number == SYS_munmap) {
    take_away(call.range);
    return pass_on(call);
  }
  return number == SYS_mmap ? map(call) : number == SYS_mremap ? remap(call) : advise(call);
}

// Unused arguments are harmless in this calling convention.
MP_UNRECORDED static long call_by_name(long number, long first, long second, long third,
                                       long fourth, long fifth, long sixth) {
  typedef long function(long, long, long, long, long, long, ...);
  function *next = number == SYS_mmap     ? MP_NEXT_AS(function *, "mmap")
                   : number == SYS_munmap ? MP_NEXT_AS(function *, "munmap")
                   : number == SYS_mremap ? MP_NEXT_AS(function *, "mremap")
                                          : MP_NEXT_AS(function *, "madvise");
  return next(first, second, third, fourth, fifth, sixth);
}

#define FOLLOW(name, ...)                                                                          \
  mp_mapping_call(call_by_name, SYS_##name, (const long[6]){__VA_ARGS__}, MP_CALLER())

#define DEFINE_MAP(name)                                                                           \
  MP_INTERPOSER void *name(void *start, size_t size, int protection, int flags, int file,          \
                           off_t offset) {                                                         \
    return (void *)FOLLOW(mmap, (long)start, (long)size, protection, flags, file, offset);         \
  }
DEFINE_MAP(mmap)
DEFINE_MAP(mmap64)

MP_INTERPOSER int munmap(void *start, size_t size) {
  return (int)FOLLOW(munmap, (long)start, (long)size);
}

MP_INTERPOSER int madvise(void *start, size_t size, int advice) {
  return (int)FOLLOW(madvise, (long)start, (long)size, advice);
}

MP_INTERPOSER void *mremap(void *start, size_t old_size, size_t size, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
  va_end(rest);
  return (void *)FOLLOW(mremap, (long)start, (long)old_size, (long)size, flags, (long)wanted);
}

MP_INTERPOSER void *shmat(int identifier, const void *wanted, int flags) {
  void *start = MP_NEXT(shmat)(identifier, wanted, flags);
  struct shmid_ds segment;
  if (mp_runtime_started && start != (void *)-1 &&
      !MP_SYSTEM(shmctl, identifier, IPC_STAT, &segment))
    add((struct mp_range){(uintptr_t)start, segment.shm_segsz}, false, MP_CALLER());
  return start;
}

MP_INTERPOSER int shmdt(const void *start) {
  const struct mp_mapping mapping =
      mp_runtime_started ? mp_mapping_at((uintptr_t)start) : (struct mp_mapping){.mapper = NULL};
  if (mapping.range.size)
    take_away(mapping.range);
  const int result = MP_NEXT(shmdt)(start);
  if (result && mapping.range.size)
    mp_mapping_restore(mapping);
  return result;
}

// A page belongs to the call that first reached into it.
static struct mp_range pages_between(uintptr_t low, uintptr_t high) {
  low = mp_round_up(low, MP_PAGE_SIZE);
  return (struct mp_range){low, mp_excess(mp_round_up(high, MP_PAGE_SIZE), low)};
}

MP_INTERPOSER void *sbrk(intptr_t change) {
  if (mp_runtime_started && change < 0) {
    const uintptr_t end = (uintptr_t)MP_NEXT(sbrk)(0);
    take_away(pages_between(end + (uintptr_t)change, end));
  }
  void *start = MP_NEXT(sbrk)(change);
  if (mp_runtime_started && change > 0 && start != (void *)-1)
    add(pages_between((uintptr_t)start, (uintptr_t)start + (uintptr_t)change), true, MP_CALLER());
  return start;
}

// tcmalloc defines sbrk() on top of this. With no extent, the memory counts as an allocator's.
MP_INTERPOSER void *__sbrk(intptr_t change) {
  const uintptr_t caller = (uintptr_t)__builtin_return_address(0);
  if (mp_runtime_started && change > 0 && !is_followed_allocator(caller))
    mp_unseen_allocators_check_mapper(caller);
  return MP_NEXT(__sbrk)(change);
}

MP_INTERPOSER int brk(void *end) {
  const uintptr_t old_end = (uintptr_t)MP_NEXT(sbrk)(0);
  if (mp_runtime_started && end && (uintptr_t)end < old_end)
    take_away(pages_between((uintptr_t)end, old_end));
  const int result = MP_NEXT(brk)(end);
  if (mp_runtime_started && !result && (uintptr_t)end > old_end)
    add(pages_between(old_end, (uintptr_t)end), true, MP_CALLER());
  return result;
}
