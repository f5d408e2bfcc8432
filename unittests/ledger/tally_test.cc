#include "support.h"

extern "C" {
#include "ledger/tally.h"
}

static mp_tally tally_of(const std::vector<mp_block_life> &blocks) {
  mp_tally tally;
  mp_tally_clear(&tally, MP_COUNTS_ACCESSES);
  for (const mp_block_life &block : blocks) {
    mp_tally_add_block(&tally, block.size, 1);
    mp_tally_add_life(&tally, &block, 1, MP_COUNTS_ACCESSES);
  }
  return tally;
}

static mp_mib reported(const mp_tally &tally) {
  mp_mib mib;
  memprof_context context;
  mp_tally_report(&tally, MP_COUNTS_ACCESSES, &mib, &context);
  return mib;
}

static mp_mib totals_of(const std::vector<mp_block_life> &blocks) {
  return reported(tally_of(blocks));
}

TEST(Tally, Densities) {
  mp_mib mib = totals_of({{40, 10}, {48, 10}, {56, 10}});
  EXPECT_EQ(mib.total_access_density, 62u);
  EXPECT_EQ(mib.min_access_density, 17u);
  EXPECT_EQ(mib.max_access_density, 25u);
  EXPECT_EQ(mib.total_lifetime_access_density, 62000u);
  EXPECT_EQ(totals_of({{40, 10, 5, 12}}).max_lifetime_access_density, 25000u / 7);
}

TEST(Tally, ComparesEachBlockWithTheOneBefore) {
  mp_mib mib = totals_of({{1, 0, 0, 10, 0, 0}, {1, 0, 5, 20, 0, 1}, {1, 0, 20, 21, 2, 1}});
  EXPECT_EQ(mib.num_lifetime_overlaps, 1u);
  EXPECT_EQ(mib.num_migrated_cpu, 2u);
  EXPECT_EQ(mib.num_same_alloc_cpu, 1u);
  EXPECT_EQ(mib.num_same_dealloc_cpu, 1u);
  EXPECT_EQ(mib.alloc_timestamp, 20u);
  EXPECT_EQ(mib.total_lifetime, 26u);
}

TEST(Tally, MergingSingleBlocksEqualsAddingThem) {
  std::mt19937 random(1);
  std::vector<mp_block_life> blocks;
  mp_mib merged;
  mp_tally sum = tally_of({});
  for (uint64_t time = 100; time < 400; time++) {
    blocks.push_back({1 + random() % 999, random() % 999, time - random() % 4, time,
                      uint16_t(random() % 2), uint16_t(random() % 2)});
    const mp_mib single = totals_of({blocks.back()});
    if (blocks.size() == 1)
      merged = single;
    else
      mp_mib_merge(&merged, &single);
    const mp_tally part = tally_of({blocks.back()});
    mp_tally_merge(&sum, &part, 0, MP_COUNTS_ACCESSES);
  }
  mp_mib added = totals_of(blocks);
  mp_mib summed = reported(sum);
#define COMPARE(name, ...)                                                                         \
  EXPECT_EQ(+merged.name, +added.name);                                                            \
  EXPECT_EQ(+summed.name, +added.name);
  MEMPROF_MEM_INFO_BLOCK_FIELDS(COMPARE)
}

// A positive step allocates that many bytes, and a negative one frees them.
static mp_tally tally_after(uint32_t clock, const std::vector<int> &steps) {
  mp_tally tally;
  mp_tally_clear(&tally, MP_COUNTS_ACCESSES);
  uint64_t tick = 0;
  for (int step : steps)
    if (step > 0) {
      mp_tally_add_block(&tally, step, 1);
      mp_tally_note_tick(&tally, clock, ++tick);
    } else {
      mp_tally_remove_block(&tally, -step, 1, tick);
    }
  return tally;
}

static memprof_context figures_of(const std::vector<mp_tally> &tallies) {
  mp_tally sum = tally_after(0, {});
  for (const mp_tally &tally : tallies)
    mp_tally_merge(&sum, &tally, 0, MP_COUNTS_ACCESSES);
  mp_mib mib;
  memprof_context context;
  mp_tally_report(&sum, MP_COUNTS_ACCESSES, &mib, &context);
  return context;
}

TEST(Tally, OwnPeakOfOneWriterIsExact) {
  const memprof_context freed = figures_of({tally_after(7, {10, -10, 20, 30, -20, 5})});
  EXPECT_EQ(freed.own_peak_lower, 50u);
  EXPECT_EQ(freed.own_peak_upper, 50u);
  EXPECT_EQ(freed.clock, 7u);
  EXPECT_EQ(freed.first_tick, 1u);
  EXPECT_EQ(freed.own_peak_first_tick, 3u);
  EXPECT_EQ(freed.last_tick, 4u);
  EXPECT_EQ(figures_of({tally_after(7, {10, -10, 20, 30})}).own_peak_lower, 50u);
}

TEST(Tally, OwnPeakOfSeveralWritersIsBounded) {
  const memprof_context apart = figures_of({tally_after(1, {10, -10}), tally_after(2, {30, -30})});
  EXPECT_EQ(apart.own_peak_lower, 30u);
  EXPECT_EQ(apart.own_peak_upper, 40u);
  EXPECT_EQ(apart.clock, 0u);
  const memprof_context handed = figures_of({tally_after(1, {10, 10}), tally_after(2, {-10, -10})});
  EXPECT_EQ(handed.own_peak_lower, 0u);
  EXPECT_EQ(handed.own_peak_upper, 20u);
}
