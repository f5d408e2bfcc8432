// Checks that watched blocks behave as the allocator's own do. Most of its blocks are sampled.
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <malloc.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

template <class Function> Function *find(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

static bool is_all(const void *block, char value, size_t size) {
  const char *bytes = static_cast<const char *>(block);
  return !size || (*bytes == value && !memcmp(bytes, bytes + 1, size - 1));
}

// Returns the number of regions, and of those that are marked.
static std::pair<int, int> count_regions() {
  std::pair<int, int> counts;
  FILE *file = fopen("/proc/self/smaps", "r");
  for (char line[512]; fgets(line, sizeof line, file);)
    if (!strncmp(line, "VmFlags:", 8))
      counts.first++, counts.second += !!strstr(line, " rr");
  fclose(file);
  return counts;
}

static void standard_functions() {
  int pipe_ends[2];
  assert(!pipe(pipe_ends));
  for (size_t size = 1; size < 300000; size += size / 8 + 1) {
    char *block = static_cast<char *>(calloc(1, size));
    const size_t usable = malloc_usable_size(block);
    assert(is_all(block, 0, size) && usable >= size && (size > 2000 || usable <= 2 * size + 32));
    memset(block, 7, usable);
    assert(write(pipe_ends[1], block, 1) == 1 && read(pipe_ends[0], block + size - 1, 1) == 1);
    block = static_cast<char *>(realloc(block, 3 * size));
    assert(is_all(block, 7, size));
    block = static_cast<char *>(realloc(block, size / 2 + 1));
    assert(is_all(block, 7, size / 2 + 1));
    free(block);
    for (size_t alignment : {64, 4096, 65536}) {
      void *aligned, *made = operator new(size, std::align_val_t(alignment));
      assert(!posix_memalign(&aligned, alignment, size));
      assert(!((uintptr_t(aligned) | uintptr_t(made)) % alignment));
      free(aligned);
      operator delete(made, size, std::align_val_t(alignment));
    }
  }
}

// A block that was released into the wrong size class comes back with too large a usable size.
static void sized_releases() {
  auto *sdallocx = find<void(void *, size_t, int)>("sdallocx");
  auto *free_sized =
      find<void(void *, size_t)>("tc_free_sized") ?: find<void(void *, size_t)>("mi_free_size");
  for (int round = 0; round < 3000; round++) {
    void *block = malloc(48);
    assert(malloc_usable_size(block) < 100);
    if (sdallocx)
      sdallocx(block, 48, 0);
    else if (free_sized)
      free_sized(block, 48);
    else
      operator delete(block, 48);
  }
}

static void jemalloc_functions() {
  enum { ZERO = 64 };
  auto *mallocx = find<void *(size_t, int)>("mallocx");
  for (size_t size = 8; mallocx && size < 60000; size += size / 8 + 1) {
    const size_t usable = find<size_t(size_t, int)>("nallocx")(size, 0);
    char *block = static_cast<char *>(mallocx(size, 0));
    assert(find<size_t(void *, int)>("sallocx")(block, 0) == usable);
    memset(block, 7, usable);
    block =
        static_cast<char *>(find<void *(void *, size_t, int)>("rallocx")(block, 3 * usable, ZERO));
    assert(is_all(block, 7, usable) && is_all(block + usable, 0, 2 * usable));
    const size_t grown =
        find<size_t(void *, size_t, size_t, int)>("xallocx")(block, 4 * usable, 0, 0);
    memset(block, 7, grown);
    find<void(void *, size_t, int)>("sdallocx")(block, grown, 0);
  }
}

int main() {
  std::thread other(standard_functions);
  standard_functions();
  other.join();
  sized_releases();
  jemalloc_functions();

  std::vector<void *> blocks(100000);
  for (void *&block : blocks)
    block = memset(malloc(64), 7, 64);
  const auto [regions, marked] = count_regions();
  assert(marked > 1000 && regions < 65530 / 3);
  const pid_t child = fork();
  for (void *block : blocks)
    assert(is_all(block, 7, 64)), free(block);
  standard_functions();
  assert(count_regions().second < 100);
  int status = 0;
  return child && (waitpid(child, &status, 0) != child || status);
}
