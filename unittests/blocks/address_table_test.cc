#include "support.h"

extern "C" {
#include "blocks/address_table.h"
}

TEST(AddressTable, AgreesWithAMapWhileRecordsPassBetweenCaches) {
  std::mt19937_64 random(1);
  mp_table_cache giver = {}, taker = {};
  std::map<uintptr_t, uint64_t> model;
  for (int step = 0; step < 200000; step++) {
    uintptr_t address = (random() % 4 << 44) + (1 << 22) - 8000 + random() % 2000 * 8;
    uint32_t *slot = mp_table_make_slot(address);
    mp_live_block block = {};
    ASSERT_EQ(mp_table_take(&taker, slot, address, &block), model.count(address) > 0);
    if (model.count(address)) {
      ASSERT_EQ(block.size, model[address]);
      ASSERT_EQ(block.time, block.size / 2);
      model.erase(address);
    } else {
      uint64_t size = model[address] = 1 + (random() >> (random() % 50 ? 50 : 24));
      block = {MP_KEY_MAX, size, size / 2};
      ASSERT_TRUE(mp_table_insert(&giver, slot, address, &block));
    }
  }
  size_t scanned = 0;
  mp_address_table.for_each_live(
      [](void *count, const mp_live_block *) { ++*static_cast<size_t *>(count); }, &scanned);
  EXPECT_EQ(scanned, model.size());
  EXPECT_EQ(mp_record_chunks[2], nullptr) << "records are reused";
  EXPECT_EQ(mp_table_slot(uintptr_t(1) << 47), nullptr);
  for (auto [address, size] : model) {
    mp_live_block block;
    EXPECT_TRUE(mp_table_take(&taker, mp_table_slot(address), address, &block));
  }
}
