// A cold heap in an arena of the program's jemalloc. Its blocks bypass jemalloc's thread caches,
// where they would mix with other blocks.

#include "hints/heaps.h"

#include <dlfcn.h>
#include <sys/mman.h>

// jemalloc's extent_hooks_t. A hook returns false on success, and a NULL hook opts out of its
// operation.
struct extent_hooks {
  void *(*allocate)(struct extent_hooks *, void *wanted, size_t size, size_t alignment,
                    bool *is_zeroed, bool *is_committed, unsigned arena);
  void *release, *destroy, *commit, *decommit, *purge_lazily;
  bool (*purge)(struct extent_hooks *, void *start, size_t size, size_t offset, size_t length,
                unsigned arena);
  bool (*split)(void), (*merge)(void);
};
enum { NO_THREAD_CACHE = 1 << 8, ARENA_SHIFT = 20 };

static void *(*mallocx)(size_t size, int flags);
static void (*dallocx)(void *block, int flags);
static int arena_flags;

static void *take_extent(struct extent_hooks *hooks, void *wanted, size_t size, size_t alignment,
                         bool *is_zeroed, bool *is_committed, unsigned arena) {
  (void)hooks, (void)arena;
  void *extent = wanted ? NULL : __memprof_cold_take(size, alignment);
  if (extent)
    *is_zeroed = *is_committed = true;
  return extent;
}

static bool purge(struct extent_hooks *hooks, void *start, size_t size, size_t offset,
                  size_t length, unsigned arena) {
  (void)hooks, (void)size, (void)arena;
  return madvise((char *)start + offset, length, MADV_DONTNEED);
}

static bool agree(void) { return false; }

static bool start(void) {
  static struct extent_hooks hooks = {take_extent, .purge = purge, .split = agree, .merge = agree};
  int (*mallctl)(const char *, void *, size_t *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
  mallocx = dlsym(RTLD_DEFAULT, "mallocx");
  dallocx = dlsym(RTLD_DEFAULT, "dallocx");
  unsigned arena;
  struct extent_hooks *given = &hooks;
  if (!mallctl || !mallocx || !dallocx ||
      mallctl("arenas.create", &arena, &(size_t){sizeof arena}, &given, sizeof given))
    return false;
  arena_flags = (int)((arena + 1) << ARENA_SHIFT | NO_THREAD_CACHE);
  return true;
}

static void *allocate(size_t size, size_t alignment) {
  return mallocx(size, arena_flags | __builtin_ctzl(alignment));
}

static void release(void *block) { dallocx(block, NO_THREAD_CACHE); }

const struct cold_heap __memprof_jemalloc_heap = {start, allocate, release};
