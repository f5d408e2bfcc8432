#include "support.h"

extern "C" {
#include "common/depot.h"
}

TEST(Depot, EqualHashesDoNotMakeStacksEqual) {
  auto depot = std::make_unique<struct mp_depot>();
  mp_arena arena = {};
  const uint64_t frames[] = {1, 2, 3};
  const mp_trace traces[] = {
      {frames, 2, 0, 9}, {frames, 3, 0, 9}, {frames + 1, 2, 0, 9}, {frames, 2, 1, 9}};
  for (int round = 0; round < 2; round++)
    for (uint32_t index = 0; index < 4; index++)
      EXPECT_EQ(mp_depot_intern(depot.get(), &arena, &traces[index])->id, index + 1);
}

TEST(Depot, RacingThreadsGetTheSameEntries) {
  auto depot = std::make_unique<struct mp_depot>();
  std::vector<mp_stack *> found[2];
  auto intern_all = [&](int thread) {
    mp_arena arena = {};
    for (uint64_t frame = 0; frame < 50000; frame++) {
      mp_trace trace = {&frame, 1, 0, frame * MP_HASH_MULTIPLIER};
      found[thread].push_back(mp_depot_intern(depot.get(), &arena, &trace));
    }
  };
  std::thread other(intern_all, 0);
  intern_all(1);
  other.join();
  EXPECT_EQ(found[0], found[1]);
  EXPECT_EQ(std::set<mp_stack *>(found[0].begin(), found[0].end()).size(), 50000u);
}
