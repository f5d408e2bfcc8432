#include "support.h"

#include <sys/mman.h>
#include <thread>

extern "C" {
#include "unwind/stack_probe.h"
}

static bool allows(mp_stack_probe *probe, uintptr_t address) {
  return mp_range_holds(mp_stack_probe_around(probe, address), address);
}

TEST(StackProbe, AnotherStackIsAskedAboutEachTime) {
  std::thread([] {
    void *pages = mmap(nullptr, 2 * MP_PAGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0);
    auto start = uintptr_t(pages);
    mp_stack_probe probe = {};
    EXPECT_TRUE(allows(&probe, start + 8) && allows(&probe, start + MP_PAGE_SIZE));
    ASSERT_EQ(mprotect(pages, MP_PAGE_SIZE, PROT_NONE), 0);
    EXPECT_FALSE(allows(&probe, start + 8));
    EXPECT_TRUE(allows(&probe, start + MP_PAGE_SIZE));
    for (uintptr_t junk : {start + 2 * MP_PAGE_SIZE - 4, uintptr_t(0), UINTPTR_MAX - 7})
      EXPECT_FALSE(allows(&probe, junk));
  }).join();
}

TEST(StackProbe, AThreadsOwnStackIsKept) {
  auto check = [] {
    mp_stack_probe probe = {};
    auto frame = uintptr_t(__builtin_frame_address(0));
    EXPECT_TRUE(allows(&probe, frame - 3 * MP_PAGE_SIZE));
    EXPECT_TRUE(mp_range_holds(probe.own, frame));
  };
  mp_stack_probes_start();
  check();
  std::thread(check).join();
}
