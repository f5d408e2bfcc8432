#include "support.h"

#include <csignal>
#include <sys/time.h>

#include <sys/wait.h>

extern "C" {
#include "blocks/wide_table.h"
}

TEST(WideTable, AFilterBitStaysSetUntilItsBucketIsEmpty) {
  mp_arena arena = {};
  const uintptr_t first = 0x7000000, second = first + 8;
  mp_live_block block = {MP_NO_STACK_ENTRY, 1, 2, 3, {400, 100}};
  ASSERT_TRUE(mp_wide_table_insert(&arena, first, &block) &&
              mp_wide_table_insert(&arena, second, &block));
  EXPECT_TRUE(mp_wide_table_take(first, &block));
  EXPECT_FALSE(mp_wide_table_take(first, &block));
  EXPECT_TRUE(mp_wide_table_may_hold(second));
  EXPECT_TRUE(mp_wide_table_take(second, &(block = {})));
  EXPECT_EQ(block.weights.totals, 400u);
  EXPECT_FALSE(mp_wide_table_may_hold(second));
}

TEST(WideTable, FindsEveryBlockAfterGrowing) {
  mp_arena arena = {};
  const uintptr_t count = 100000, first = 0x9000000;
  for (uintptr_t size = 1; size <= count; size++) {
    const mp_live_block block = {MP_NO_STACK_ENTRY, size};
    ASSERT_TRUE(mp_wide_table_insert(&arena, first + size * 4096, &block));
  }
  for (uintptr_t size = 1; size <= count; size++) {
    mp_live_block block;
    ASSERT_TRUE(mp_wide_table_take(first + size * 4096, &block));
    ASSERT_EQ(block.size, size);
  }
}

// Some forks happen while the other thread holds the lock that the child needs.
TEST(WideTable, AForkedChildCanUseIt) {
  const uintptr_t address = 0xb000000;
  const auto pass_through = [](mp_arena *arena, uintptr_t at) {
    mp_live_block block = {MP_NO_STACK_ENTRY, 1};
    return mp_wide_table_insert(arena, at, &block) && mp_wide_table_take(at, &block);
  };
  std::atomic<bool> is_done = false;
  std::thread other([&] {
    for (mp_arena arena = {}; !is_done;)
      pass_through(&arena, address);
  });
  int status = 0;
  for (int round = 0; round < 100 && !status; round++) {
    if (!fork()) {
      alarm(10);
      mp_arena arena = {};
      mp_wide_table_after_fork();
      _exit(!pass_through(&arena, address + 8));
    }
    wait(&status);
  }
  is_done = true;
  other.join();
  EXPECT_EQ(status, 0);
}

// Some signals arrive while this thread holds the lock that the handler needs.
TEST(WideTable, AHandlerDoesNotWaitForItsOwnThread) {
  static constexpr uintptr_t address = 0xc000000;
  static volatile sig_atomic_t signals;
  if (!fork()) {
    alarm(20);
    signal(SIGPROF, [](int) {
      mp_live_block block;
      mp_wide_table_take(address + 8, &block);
      signals = signals + 1;
    });
    const itimerval often = {{0, 100}, {0, 100}};
    setitimer(ITIMER_PROF, &often, nullptr);
    mp_live_block block = {MP_NO_STACK_ENTRY, 1};
    for (mp_arena arena = {}; signals < 100;)
      if (!mp_wide_table_insert(&arena, address, &block) || !mp_wide_table_take(address, &block))
        _exit(1);
    _exit(0);
  }
  int status = 0;
  wait(&status);
  EXPECT_EQ(status, 0);
}
