#include "support.h"

#include <glib.h>

extern "C" {
#include "symbolize/ranges.h"
}

TEST(Ranges, FindTheInnermost) {
  g_autoptr(GArray) ranges = ranges_new();
  const uint64_t bounds[][2] = {{10, 50}, {10, 20}, {10, 20}, {30, 40},
                                {32, 34}, {60, 70}, {0, 100}};
  for (uint32_t index = std::size(bounds); index--;)
    ranges_add(ranges, bounds[index][0], bounds[index][1], index);
  ranges_finish(ranges);
  for (auto [address, expected] : std::map<uint64_t, uint32_t>{
           {9, NO_RANGE}, {10, 2}, {20, 0}, {33, 4}, {34, 3}, {45, 0}, {50, NO_RANGE}, {69, 5}})
    EXPECT_EQ(ranges_find(ranges, address), expected) << address;
}
