#include "support.h"

#include <sys/mman.h>

extern "C" {
#include "unwind/stack_probe.h"
}

TEST(StackProbe, TheWindowNeverSpansAHole) {
  auto start = uintptr_t(mmap(nullptr, 5 * MP_PAGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0));
  ASSERT_EQ(mprotect(reinterpret_cast<void *>(start + 2 * MP_PAGE_SIZE), MP_PAGE_SIZE, PROT_NONE),
            0);
  mp_stack_probe probe = {};
  for (size_t page : {0, 4, 2, 3, 2, 1, 2, 0, 4, 2})
    EXPECT_EQ(mp_stack_probe_allows(&probe, start + page * MP_PAGE_SIZE + 8), page != 2);
  EXPECT_FALSE(mp_stack_probe_allows(&probe, start + 2 * MP_PAGE_SIZE - 4));
  EXPECT_FALSE(mp_stack_probe_allows(&probe, 0));
  EXPECT_FALSE(mp_stack_probe_allows(&probe, UINTPTR_MAX - 7));
}
