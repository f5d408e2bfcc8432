#include "support.h"

extern "C" {
#include "blocks/slab_heap.h"
#include "blocks/slab_store.h"
}

namespace {
struct SlabHeap : testing::TestWithParam<bool> {
  mp_heap_cache caches[3] = {};
  std::map<uintptr_t, size_t> live;
  std::mt19937 random{1};

  void SetUp() override {
    const mp_slab_settings settings = {GetParam()};
    ASSERT_TRUE(mp_heap_layout.spans ||
                (mp_slab_store_prepare() && mp_slab_store_start(&settings)));
  }

  mp_heap_cache *any_cache() { return random() % 100 ? &caches[random() % 3] : nullptr; }

  void allocate() {
    size_t size = 1 + random() % (size_t(2) << random() % 23),
           alignment = size_t(1) << random() % (random() % 9 ? 4 : 21);
    mp_heap_block block = mp_heap_allocate(any_cache(), size, alignment);
    ASSERT_EQ(block.address % std::max(alignment, size_t(1) << mp_heap_layout.step_bits), 0u);
    size_t other = 1 + random() % (2 * size);
    if (random() % 4 == 0 && mp_heap_resize(block, other))
      size = other;
    auto after = live.lower_bound(block.address);
    ASSERT_TRUE(after == live.end() || block.address + size <= after->first);
    ASSERT_TRUE(after == live.begin() ||
                std::prev(after)->first + std::prev(after)->second <= block.address);
    reinterpret_cast<char *>(block.address)[size - 1] = 1;
    const mp_live_block record = {MP_NO_STACK_ENTRY, size};
    mp_record_publish(block.record, &record);
    live[block.address] = size;
  }

  void release() {
    auto chosen = std::next(live.begin(), long(random() % live.size()));
    auto [address, size] = *chosen;
    mp_live_block record;
    mp_heap_block block = mp_heap_block_at(address);
    ASSERT_EQ(mp_heap_block_around(address + size - 1, &record).address, address);
    ASSERT_EQ(record.size, size);
    ASSERT_EQ(mp_heap_block_at(address + 8).address, 0u);
    mp_heap_unpublish(block);
    mp_heap_release(any_cache(), block);
    ASSERT_EQ(mp_heap_block_around(address, &record).address, 0u);
    live.erase(chosen);
  }
};
} // namespace

TEST_P(SlabHeap, BlocksNeverOverlapAndAllMemoryComesBack) {
  for (int step = 0; step < 40000 && !HasFailure(); step++)
    live.size() < 200 + random() % 1500 ? allocate() : release();
  std::multiset<size_t> scanned, expected;
  mp_slab_store.for_each_live(
      [](void *sizes, const mp_live_block *block) {
        static_cast<std::multiset<size_t> *>(sizes)->insert(block->size);
      },
      &scanned);
  for (auto [address, size] : live)
    expected.insert(size);
  EXPECT_EQ(scanned, expected);

  while (!live.empty() && !HasFailure())
    release();
  for (mp_heap_cache &cache : caches)
    mp_heap_tidy(&cache);
  for (mp_heap_cache &cache : caches)
    mp_heap_park(&cache, true);
  mp_spans_trim();
  EXPECT_EQ(mp_spans_usage().used + mp_spans_usage().dirty, 0u);
  EXPECT_EQ(mp_heap_layout.spans[MP_FIRST_UNIT].units, mp_spans_end() - MP_FIRST_UNIT)
      << "the free spans have joined into one";
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutHistograms, SlabHeap, testing::Bool());
