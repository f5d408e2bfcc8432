// Every allocating function records once and fails as without us, and a replaced operator is used.
//
// RUN: clang++-%{llvm} -w -fsized-deallocation %s -o plain && ./plain
// RUN: for extra in "" -shared-libsan; do rm -f memprof.profraw.* && \
// RUN:   %cxx -w -fsized-deallocation $extra %s -o program && %run ./program && \
// RUN:   %sites count,live_blocks,stack memprof.profraw.* > sites && \
// RUN:   for size in 15{01..20} 8192; do \
// RUN:     grep -E "<$size> count=1 live_blocks=0 stack=[a-z_]+<main<_start;" sites || exit 1; done && \
// RUN:   %cxx -w -fsized-deallocation -DREPLACED $extra %s -o program && %run ./program || exit 1; done

#include "../Inputs/expect.h"

#include <cerrno>
#include <cstdint>
#include <malloc.h>
#include <new>

static int replaced_calls, handler_calls;

#ifdef REPLACED
void *operator new(size_t size) {
  replaced_calls++;
  return malloc(size) ?: throw std::bad_alloc();
}
void operator delete(void *block) noexcept { replaced_calls++, free(block); }
#endif

static void *aligned(void *block, size_t alignment) {
  EXPECT(block && uintptr_t(block) % alignment == 0);
  return block;
}

static void c_functions() {
  void *block;
  free(aligned(malloc(1501), 16));
  free(calloc(2, 751));
  free(reallocarray(realloc(nullptr, 1503), 2, 752));
  free(aligned(memalign(1 << 20, 1505), 1 << 20));
  free(aligned(aligned_alloc(512, 1506), 512));
  EXPECT(!posix_memalign(&block, 4096, 1507));
  free(aligned(block, 4096));
  free(aligned(valloc(1508), 4096));
  free(aligned(pvalloc(4097), 4096));
  free(aligned(memalign(KEEP(200), 1), 256));
  EXPECT(!realloc(malloc(1), 0));
}

static void operators() {
  const std::align_val_t wide{256};
  operator delete(operator new(1509));
  operator delete[](operator new[](1510));
  operator delete(operator new(1511, std::nothrow), std::nothrow);
  operator delete[](operator new[](1512, std::nothrow), std::nothrow);
  operator delete(operator new(1513), 1513);
  operator delete[](operator new[](1514), 1514);
  operator delete(aligned(operator new(1515, wide), 256), wide);
  operator delete[](aligned(operator new[](1516, wide), 256), wide);
  operator delete(aligned(operator new(1517, wide, std::nothrow), 256), wide, std::nothrow);
  operator delete[](aligned(operator new[](1518, wide, std::nothrow), 256), wide, std::nothrow);
  operator delete(operator new(1519, wide), 1519, wide);
  operator delete[](operator new[](1520, wide), 1520, wide);
}

#define EXPECT_NO_MEMORY(call) (errno = 0, EXPECT(!(call) && errno == ENOMEM))

static void failures(size_t huge) {
  void *block = strdup("intact"), *unused;
  EXPECT_NO_MEMORY(malloc(huge));
  EXPECT_NO_MEMORY(calloc(huge, huge));
  EXPECT_NO_MEMORY(realloc(block, huge));
  EXPECT_NO_MEMORY(reallocarray(block, huge, huge));
  EXPECT_NO_MEMORY(memalign(4096, huge));
  EXPECT_NO_MEMORY(pvalloc(huge));
  EXPECT(posix_memalign(&unused, 64, huge) == ENOMEM && posix_memalign(&unused, 4, 1) == EINVAL);
  EXPECT(!strcmp(static_cast<char *>(block), "intact"));
  errno = EDOM;
  free(block);
  EXPECT(errno == EDOM && !operator new[](huge, std::nothrow));

  handler_calls = 0;
  std::set_new_handler(
      [] { std::set_new_handler(++handler_calls < 3 ? std::get_new_handler() : nullptr); });
  try {
    KEEP(operator new[](replaced_calls ? huge : huge / 2 + (1L << 50)));
    EXPECT(false);
  } catch (const std::bad_alloc &) {
    EXPECT(handler_calls == (replaced_calls ? 0 : 3));
  }
  std::set_new_handler(nullptr);
}

int main() {
  c_functions();
  operators();
#ifdef REPLACED
  EXPECT(replaced_calls == 12);
#endif
  failures(KEEP(SIZE_MAX));
  failures(KEEP(size_t(1) << 50));
}
