#include "support.h"

extern "C" {
#include "common/lock.h"
#include "common/pool.h"
}

TEST(Pool, ALinkHasOneHolderAtATime) {
  struct Item {
    mp_pool_link link;
    long uses;
  } items[2] = {};
  mp_pool pool = {};
  mp_lock lock = {};
  long total = 0;
  for (Item &item : items)
    mp_pool_put(&pool, &item.link);
  std::vector<std::thread> threads(4);
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      for (int round = 0; round < 50000; round++) {
        auto *item = reinterpret_cast<Item *>(mp_pool_take(&pool));
        if (!item)
          continue;
        item->uses++;
        mp_pool_put(&pool, &item->link);
        mp_lock_acquire(&lock);
        total++;
        mp_lock_release(&lock);
      }
    });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(items[0].uses + items[1].uses, total);
  EXPECT_TRUE(mp_pool_take(&pool) && mp_pool_take(&pool) && !mp_pool_take(&pool));
}
