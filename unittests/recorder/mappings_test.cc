#include "support.h"

extern "C" {
#include "blocks/address_table.h"
#include "recorder/mappings.h"
#include "recorder/pool_blocks.h"
#include "resident/extent_list.h"
}

TEST(Mappings, TheLedgerHasWhatAMapOfPagesWould) {
  const auto ignore = [](auto...) {};
  mp_ledger *ledger = mp_ledger_open(nullptr, mp_current_ledger(), MP_COUNTS_NOTHING);
  mp_recorder_settings = {&mp_address_table, 64, 100000, ignore, ignore, ignore, nullptr, ignore};
  mp_threads_start();
  mp_threads_use(ledger);
  constexpr size_t pages = 2000;
  std::vector<int> expected(pages, -1);
  std::mt19937 random(1);
  for (int step = 0; step < 20000; step++) {
    const size_t first = random() % pages,
                 count = std::min<size_t>(1 + random() % (step % 50 ? 8 : 300), pages - first);
    const mp_range range = {first * MP_PAGE_SIZE, count * MP_PAGE_SIZE - random() % 100};
    const int part = random() % 3 ? int(MEMPROF_IN_ALLOCATOR + random() % 6) : -1;
    if (part < 0)
      mp_mappings_remove(range);
    else
      mp_mapping_add(range, memprof_resident_part(part), nullptr);
    std::fill_n(&expected[first], count, part);
    if (step % 500)
      continue;
    std::vector<mp_listed_extent> room(ledger->view.header->resident.extent_count);
    mp_extent_lists lists = mp_extents_copy(&ledger->view, room.data(), room.size());
    for (size_t page = 0; page < pages; page++) {
      const mp_piece piece = mp_extents_piece(&lists, {page * MP_PAGE_SIZE, MP_PAGE_SIZE});
      ASSERT_EQ(piece.mapping ? int(piece.mapping->part) : -1, expected[page]);
    }
  }
  EXPECT_LT(ledger->view.header->resident.extent_count, pages);
}

TEST(PoolBlocks, EachPoolHasItsOwn) {
  mp_pool_blocks blocks = {};
  std::map<std::pair<uint64_t, uintptr_t>, uint64_t> expected;
  std::mt19937 random(1);
  mp_live_block block;
  for (uint64_t step = 1; step < 100000; step++) {
    const uint64_t pool = random() % 5, address = 1 + random() % 3000;
    const auto known = expected.find({pool, address});
    ASSERT_EQ(mp_pool_blocks_take(&blocks, pool, address, &block), known != expected.end());
    if (known != expected.end()) {
      ASSERT_EQ(block.size, known->second);
      expected.erase(known);
    } else {
      ASSERT_TRUE(mp_pool_blocks_insert(&blocks, pool, address, {1, step, 0, 0}));
      expected[{pool, address}] = step;
    }
  }
  size_t taken = 0;
  for (uint64_t pool = 0; pool < 5; pool++)
    while (mp_pool_blocks_take(&blocks, pool, 0, &block))
      taken++;
  EXPECT_EQ(taken, expected.size());
  EXPECT_EQ(blocks.table.count, 0u);
}
