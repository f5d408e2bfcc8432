#include "support.h"

extern "C" {
#include "blocks/wide_table.h"
}

TEST(WideTable, TheFilterHoldsUntilABucketIsEmpty) {
  mp_arena arena = {};
  const uintptr_t first = 0x7000000, second = first + 8;
  mp_live_block block = {reinterpret_cast<mp_site *>(&arena), 1, 2, 3, 400};
  ASSERT_TRUE(mp_wide_table_insert(&arena, first, &block) &&
              mp_wide_table_insert(&arena, second, &block));
  EXPECT_TRUE(mp_wide_table_take(first, &block));
  EXPECT_FALSE(mp_wide_table_take(first, &block));
  EXPECT_TRUE(mp_wide_table_may_hold(second));
  EXPECT_TRUE(mp_wide_table_take(second, &(block = {})));
  EXPECT_EQ(block.weight, 400u);
  EXPECT_FALSE(mp_wide_table_may_hold(second));
}
