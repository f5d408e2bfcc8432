extern "C" {
#include "analysis/series/trend.h"
}

#include <cmath>
#include <gtest/gtest.h>
#include <random>
#include <vector>

namespace {

// A snapshot each minute.
template <class Function> trend trend_for(size_t count, Function size_at, uint64_t interval = 0) {
  std::vector<uint64_t> times, sizes;
  for (size_t minute = 0; minute < count; minute++)
    times.push_back(minute * 60000), sizes.push_back((uint64_t)size_at((double)minute));
  return trend_of(times.data(), sizes.data(), count, interval);
}

TEST(Trend, ALineIsSteadyAtItsRate) {
  for (size_t count : {3, 4, 5, 12, 13, 1000}) {
    const trend found = trend_for(count, [](double minute) { return 1e9 + 10 * minute; });
    EXPECT_EQ(found.kind, trend::TREND_STEADY) << count;
    EXPECT_NEAR(found.rate, 600, 1e-6);
  }
}

TEST(Trend, AProfileJustAfterTheLastSnapshotIsNoStep) {
  for (size_t count : {4, 5, 6}) {
    std::vector<uint64_t> times, sizes;
    for (uint64_t second = 1; second < count; second++)
      times.push_back(second * 1000), sizes.push_back(second * second + second * 1000);
    times.push_back(times.back() + 7), sizes.push_back(sizes.back());
    EXPECT_EQ(trend_of(times.data(), sizes.data(), count, 0).kind, trend::TREND_STEADY) << count;
  }
}

TEST(Trend, WarmingUpIsNotSteady) {
  for (double end : {5, 30, 50})
    EXPECT_EQ(trend_for(100, [&](double minute) { return 1e6 * std::min(minute, end); }).kind,
              trend::TREND_NONE)
        << end;
  EXPECT_EQ(trend_for(100, [](double minute) { return 1e9 * (1 - std::exp(-minute / 20)); }).kind,
            trend::TREND_SLOWING);
  EXPECT_EQ(trend_for(100, [](double minute) { return minute < 80 ? 0 : 1e9; }).kind,
            trend::TREND_NONE);
}

TEST(Trend, ADripShowsAfterASpikeAndUnderBursts) {
  std::mt19937 random(1);
  EXPECT_EQ(trend_for(100, [](double minute) { return (minute < 25 ? 1e9 : 0) + minute; }).kind,
            trend::TREND_STEADY);
  EXPECT_EQ(trend_for(200, [&](double minute) { return (random() % 2 ? 1e9 : 0) + minute; }).kind,
            trend::TREND_STEADY);
}

TEST(Trend, DoublingGrowsInSteps) {
  EXPECT_EQ(
      trend_for(150, [](double minute) { return std::exp2(std::floor(std::log2(minute + 1))); })
          .kind,
      trend::TREND_IN_STEPS);
}

TEST(Trend, AnEstimateMustRiseByMoreThanItsError) {
  const auto slow = [](double minute) { return 1e8 + 1e4 * minute; };
  EXPECT_EQ(trend_for(100, slow, 1 << 19).kind, trend::TREND_NONE);
  EXPECT_EQ(trend_for(10000, slow, 1 << 19).kind, trend::TREND_STEADY);
}

TEST(Trend, AWanderingSizeIsSeldomSteady) {
  std::mt19937 random(1);
  int mistakes = 0;
  for (int round = 0; round < 1000; round++) {
    double size = 1e6;
    mistakes += trend_for(100, [&](double) {
                  return size += (int)(random() % 2001) - 1000;
                }).kind == trend::TREND_STEADY;
  }
  EXPECT_LE(mistakes, 40);
}

TEST(Trend, NoiseIsSeldomTakenForGrowth) {
  std::mt19937 random(1);
  for (size_t count : {10, 12, 30, 300}) {
    int mistakes = 0;
    for (int round = 0; round < 2000; round++)
      mistakes +=
          trend_for(count, [&](double) { return random() % 100000; }).kind == trend::TREND_STEADY;
    EXPECT_LE(mistakes, 4) << count;
  }
}

} // namespace
