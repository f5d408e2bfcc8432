extern "C" {
#include "resident/thinning.h"
}

#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace {

using Series = std::vector<std::array<uint64_t, 2>>; // Times and heights.

uint64_t height_of(const void *item) { return static_cast<const uint64_t *>(item)[1]; }

Series thinned(uint64_t (*height)(const void *), bool keeps_edges) {
  Series series = {{0, 1}, {2, 7}, {4, 7}, {9, 3}, {10, 5}, {31, 2}, {35, 4}};
  const mp_thinning how = {sizeof series[0], 10, height, keeps_edges};
  series.resize(mp_thin_series(series.data(), series.size(), how));
  return series;
}

TEST(Thinning, KeepsTheEarliestHighestItemOfEachInterval) {
  EXPECT_EQ(thinned(height_of, false), (Series{{2, 7}, {10, 5}, {35, 4}}));
}

TEST(Thinning, KeepsTheFirstItemOfEachIntervalWithoutHeights) {
  EXPECT_EQ(thinned(nullptr, false), (Series{{0, 1}, {10, 5}, {31, 2}}));
}

TEST(Thinning, KeepsEachEdgeOnce) {
  EXPECT_EQ(thinned(height_of, true), (Series{{0, 1}, {2, 7}, {9, 3}, {10, 5}, {31, 2}, {35, 4}}));
}

} // namespace
