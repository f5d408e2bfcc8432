#include "support.h"

extern "C" {
#include "format/mem_info_block.h"
}

static mp_mib totals_of(const std::vector<mp_block_life> &blocks) {
  mp_mib mib;
  mp_mib_clear(&mib);
  for (const mp_block_life &block : blocks)
    mp_mib_add(&mib, &block, 1);
  return mib;
}

TEST(MemInfoBlock, Densities) {
  mp_mib mib = totals_of({{40, 10}, {48, 10}, {56, 10}});
  EXPECT_EQ(mib.total_access_density, 62u);
  EXPECT_EQ(mib.min_access_density, 17u);
  EXPECT_EQ(mib.max_access_density, 25u);
  EXPECT_EQ(mib.total_lifetime_access_density, 62000u);
  EXPECT_EQ(totals_of({{40, 10, 5, 12}}).max_lifetime_access_density, 25000u / 7);
}

TEST(MemInfoBlock, ComparesEachBlockWithTheOneBefore) {
  mp_mib mib = totals_of({{1, 0, 0, 10, 0, 0}, {1, 0, 5, 20, 0, 1}, {1, 0, 20, 21, 2, 1}});
  EXPECT_EQ(mib.num_lifetime_overlaps, 1u);
  EXPECT_EQ(mib.num_migrated_cpu, 2u);
  EXPECT_EQ(mib.num_same_alloc_cpu, 1u);
  EXPECT_EQ(mib.num_same_dealloc_cpu, 1u);
  EXPECT_EQ(mib.alloc_timestamp, 20u);
  EXPECT_EQ(mib.total_lifetime, 26u);
}

TEST(MemInfoBlock, MergingSingleBlocksEqualsAddingThem) {
  std::mt19937 random(1);
  std::vector<mp_block_life> blocks;
  mp_mib merged = totals_of({});
  for (uint64_t time = 100; time < 400; time++) {
    blocks.push_back({1 + random() % 999, random() % 999, time - random() % 4, time,
                      uint32_t(random() % 2), uint32_t(random() % 2)});
    mp_mib single = totals_of({blocks.back()});
    mp_mib_merge(&merged, &single);
  }
  mp_mib added = totals_of(blocks);
  EXPECT_EQ(memcmp(&merged, &added, sizeof added), 0);
}

TEST(MemInfoBlock, FileSizes) {
  EXPECT_EQ(mp_mib_file_size(1), 100u);
  EXPECT_EQ(mp_mib_file_size(3), 132u);
  EXPECT_EQ(mp_mib_file_size(5), 144u);
}

TEST(MemInfoBlock, ShortBuckets) {
  EXPECT_EQ(mp_bucket_encode(4095), 4095);
  EXPECT_EQ(mp_bucket_encode(4097), 1 << 12 | 2049);
  EXPECT_EQ(mp_bucket_decode(mp_bucket_encode(UINT64_MAX)), uint64_t(4095) << 15);
}
