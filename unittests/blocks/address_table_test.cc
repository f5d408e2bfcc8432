#include "support.h"

extern "C" {
#include "blocks/address_table.h"
}

namespace {
struct AddressTable : testing::Test {
  mp_table_cache caches[2] = {};
  std::map<uintptr_t, uint64_t> model;

  void insert(size_t cache, uintptr_t address, uint64_t size) {
    const mp_live_block block = {MP_KEY_MAX, size, size / 2 % 100000};
    ASSERT_EQ(mp_table_prepare_insert(address, size), 0u);
    ASSERT_EQ(mp_table_insert(&caches[cache], address, &block), MP_INSERTED);
    model[address] = size;
  }

  void take(size_t cache, uintptr_t address) {
    mp_live_block block = {};
    ASSERT_TRUE(mp_table_take(&caches[cache], address, &block));
    ASSERT_EQ(block.size, model[address]);
    ASSERT_EQ(block.time, block.size / 2 % 100000);
    model.erase(address);
  }

  static std::vector<std::pair<const uintptr_t, uint64_t>> scan(uint32_t flags = 0) {
    std::pair<uint32_t, std::vector<std::pair<const uintptr_t, uint64_t>>> found = {flags, {}};
    mp_address_table.for_each_in_order(
        [](void *context, uintptr_t address, const mp_live_block *block) {
          auto &[wanted, blocks] = *static_cast<decltype(found) *>(context);
          if ((block->cpu & wanted) == wanted)
            blocks.emplace_back(address, block->size);
        },
        &found);
    return found.second;
  }

  void TearDown() override {
    while (!model.empty() && !HasFailure())
      take(0, model.begin()->first);
    EXPECT_EQ(mp_address_table.most_live(), 0u);
  }
};
} // namespace

TEST_F(AddressTable, AgreesWithAMapWhileRecordsPassBetweenCaches) {
  std::mt19937_64 random(1);
  for (int step = 0; step < 300000 && !HasFailure(); step++) {
    const uintptr_t address = (random() % 4 << 44) + (1 << 22) - 8000 + random() % 2000 * 8;
    const uint64_t size = 1 + (random() >> (random() % 9 ? 59 : random() % 50 ? 52 : 34));
    const auto after = model.upper_bound(address);
    mp_live_block block;
    if (!model.count(address)) {
      ASSERT_FALSE(mp_table_take(&caches[0], address, &block));
    }
    if (after != model.begin() && address - std::prev(after)->first < std::prev(after)->second)
      take(random() % 2, std::prev(after)->first);
    else if (after == model.end() || address + size <= after->first)
      insert(random() % 8 / 7, address, size);
  }
  EXPECT_THAT(scan(), testing::ElementsAreArray(model));
  EXPECT_EQ(mp_record_chunks[3], nullptr) << "records are reused";
  EXPECT_EQ(mp_table_prepare_insert(uintptr_t(1) << MP_ADDRESS_BITS, 8), 1u);
}

TEST_F(AddressTable, AlikeBlocksShareARecordButNotTheLeakFlag) {
  const uintptr_t first = uintptr_t(1) << 40, large = first - 9000;
  for (uintptr_t number = 0; number < 200000; number++)
    insert(0, first + 16 * number, 16);
  EXPECT_LE(caches[0].records.next_unused % (1 << MP_RECORD_CHUNK_BITS), MP_RECORD_BATCH);
  insert(0, large, 5000);
  for (uintptr_t address : {first + 16 + 3, first + 64, large + 4999, large + 5000})
    mp_address_table.ignore_leak(address);
  EXPECT_THAT(scan(MP_LEAK_IGNORED),
              testing::ElementsAre(testing::Key(large), testing::Key(first + 16),
                                   testing::Key(first + 64)));
}

TEST_F(AddressTable, AStaleBlockOccupiesItsSlot) {
  const uintptr_t start = uintptr_t(1) << 41;
  for (auto [old_size, offset, size] : std::vector<std::array<uint64_t, 3>>{
           {8, 0, 8}, {40, 0, 8}, {40, 16, 40}, {40, 0, 2000}, {2000, 0, 40}, {2000, 512, 2000}}) {
    const mp_live_block block = {MP_KEY_MAX, size};
    insert(0, start, old_size);
    EXPECT_EQ(mp_table_insert(&caches[0], start + offset, &block), MP_SLOT_UNAVAILABLE);
    EXPECT_EQ(mp_table_prepare_insert(start + offset, size), start);
    take(0, start);
  }
}
