#include "support.h"

extern "C" {
#include "blocks/shadow.h"
}

TEST(Shadow, ARangeCountsLikeSingleAccesses) {
  ASSERT_TRUE(mp_shadow_map());
  std::mt19937 random(1);
  const uintptr_t ranged = 0x100000, single = 0x200000;
  for (bool histograms : {false, true}) {
    mp_shadow.histograms = histograms;
    for (int round = 0; round < 3000; round++) {
      size_t offset = random() % 200, size = random() % (round % 2 ? 70 : 1500);
      mp_shadow_count_range(ranged + offset, size);
      for (size_t at = offset; at < offset + size; at += 8)
        histograms ? mp_shadow_count_in_bucket(single + at)
                   : void(++*mp_shadow_counter(single + at));
      ASSERT_EQ(memcmp(mp_shadow_bucket(ranged), mp_shadow_bucket(single), 256), 0);
    }
    EXPECT_EQ(mp_shadow_total(ranged, 2048, true), mp_shadow_total(single, 2048, true));
  }
  mp_shadow.histograms = false;
}

TEST(Shadow, TakingClearsOnlyTheBlock) {
  ASSERT_TRUE(mp_shadow_map());
  const uintptr_t block = 0x10000040;
  for (size_t size : {1, 64, 65, 128, 200, 256, 512, 513, 5000, 600000, 90000000}) {
    uint64_t &before = *mp_shadow_counter(block - 1),
             &after = *mp_shadow_counter(block + size + 63);
    before = after = 100;
    *mp_shadow_counter(block) += uint64_t(1) << 40;
    *mp_shadow_counter(block + size - 1) += 3;
    EXPECT_EQ(mp_shadow_take(block, size), (uint64_t(1) << 40) + 3);
    EXPECT_EQ(mp_shadow_total(block, size, false), 0u);
    EXPECT_EQ(before + after, 200u);
    after = 0;
  }
}
