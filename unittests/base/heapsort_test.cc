#include "support.h"

extern "C" {
#include "base/heapsort.h"
}

TEST(Heapsort, SortsWholeItemsOfAnyCount) {
  std::mt19937 random;
  for (size_t count = 0; count < 70; count++) {
    std::vector<mp_range> items(count);
    std::vector<uintptr_t> expected;
    for (mp_range &item : items) {
      expected.push_back(random() % 50);
      item = {expected.back(), ~expected.back()};
    }
    std::sort(expected.begin(), expected.end());
    mp_sort_by_address(items.data(), count, sizeof(mp_range));
    for (size_t index = 0; index < count; index++) {
      ASSERT_EQ(items[index].start, expected[index]);
      ASSERT_EQ(items[index].size, ~expected[index]);
    }
  }
}
