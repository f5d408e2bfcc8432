// The compressed list of nodes gives back what was put in, whatever form its groups take.

extern "C" {
#include "heap/nodes.h"
}

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <vector>

namespace {

struct Nodes : testing::Test {
  spill_space space{};
  node_list list = nodes_in(&space);
  std::vector<graph_node> expected;

  void append(uint64_t distance, uint64_t size, uint32_t label) {
    const uint64_t start = (expected.empty() ? 0 : expected.back().start) + distance;
    expected.push_back({start, size >> 32, 0, uint32_t(size), label});
    nodes_append(&list, expected.back());
  }

  void TearDown() override {
    ASSERT_EQ(list.count, expected.size());
    for (size_t index = 0; index < list.count; index++) {
      const graph_node node = nodes_get(&list, index);
      ASSERT_EQ(memcmp(&node, &expected[index], sizeof node), 0) << index;
      ASSERT_EQ(nodes_start(&list, index), uintptr_t(node.start));
      const uintptr_t last = index + 1 < list.count ? expected[index + 1].start - 1 : 1ul << 47;
      for (const uintptr_t address : {uintptr_t(node.start), last})
        ASSERT_EQ(nodes_search(&list, 0, list.count - 1, address), index);
    }
    nodes_drop(&list);
    EXPECT_EQ(space.in_memory, 0u);
  }
};

TEST_F(Nodes, OfFewKindsAreAllNarrow) {
  for (uint32_t index = 0; index < 100000; index++)
    append(48, 16 + index % 7, index % 5);
  EXPECT_EQ(list.wide.count, 0u);
  EXPECT_EQ(list.kinds.count, 35u);
}

TEST_F(Nodes, MayLieFarApart) {
  for (const uint64_t distance : {65535, 65536})
    for (size_t place = 0; place < GROUP_NODES; place++)
      append(place == 1 ? distance - (GROUP_NODES - 2) : 1, uint64_t(1) << 39, 1);
  EXPECT_EQ(list.wide.count, size_t(GROUP_NODES));
}

TEST_F(Nodes, MayChangeAfterTheKindsHaveRunOut) {
  std::mt19937 random(1);
  for (uint32_t index = 0; index < KIND_LIMIT + 1001; index++)
    append(1 + random() % 4000, random() % 100, index);
  EXPECT_EQ(list.kinds.count, size_t(KIND_LIMIT));
  for (size_t index = 0; index < expected.size(); index += 1 + random() % 40) {
    expected[index].flags = 1 + random() % 3;
    nodes_set(&list, index, expected[index]);
  }
}

} // namespace
