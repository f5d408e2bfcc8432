#include "support.h"

#include <glib.h>

extern "C" {
#include "support/packed_array.h"
}

TEST(PackedArray, TakesNoMemoryForZeros) {
  packed_array array{};
  packed_array_reshape(&array, 0, 0, 100);
  packed_array_set(&array, 7, 0, 8, 100);
  EXPECT_EQ(array.bytes, nullptr);
  EXPECT_EQ(packed_array_get(&array, 7), 0u);
}

TEST(PackedArray, KeepsItsNumbersAsItWidensAndGrows) {
  std::mt19937_64 random(1);
  packed_array array{};
  std::vector<uint64_t> expected;
  size_t capacity = 0;
  for (size_t bits = 1; bits <= 64; bits++) {
    const auto set = [&](size_t index, uint64_t value) {
      packed_array_set(&array, index, expected[index] = value, expected.size(), capacity);
    };
    for (int round = 0; round < 8; round++) {
      if (expected.size() == capacity)
        packed_array_reshape(&array, 0, expected.size(), capacity = 2 * capacity + 1);
      expected.push_back(0);
      set(expected.size() - 1, UINT64_MAX >> (64 - bits));
      set(random() % expected.size(), random() >> (64 - bits));
    }
    ASSERT_EQ(array.width, (bits + 7) / 8);
    for (size_t index = 0; index < expected.size(); index++)
      ASSERT_EQ(packed_array_get(&array, index), expected[index]) << index << " at " << bits;
  }
  g_free(array.bytes);
}
