#include "support.h"

extern "C" {
#include "common/lock.h"
#include "common/shelf.h"
}

TEST(Shelf, ALinkHasOneHolderAtATime) {
  struct Item {
    mp_shelf_link link;
    long uses;
  } items[2] = {};
  mp_shelf shelf = {};
  mp_lock lock = {};
  long total = 0;
  for (Item &item : items)
    mp_shelf_put(&shelf, &item.link);
  std::vector<std::thread> threads(4);
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      for (int round = 0; round < 50000; round++) {
        auto *item = reinterpret_cast<Item *>(mp_shelf_take(&shelf));
        if (!item)
          continue;
        item->uses++;
        mp_shelf_put(&shelf, &item->link);
        mp_lock_acquire(&lock);
        total++;
        mp_lock_release(&lock);
      }
    });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(items[0].uses + items[1].uses, total);
  EXPECT_TRUE(mp_shelf_take(&shelf) && mp_shelf_take(&shelf) && !mp_shelf_take(&shelf));
}
