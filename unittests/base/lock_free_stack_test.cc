#include "support.h"

extern "C" {
#include "base/lock.h"
#include "base/lock_free_stack.h"
}

TEST(LockFreeStack, OneThreadOwnsALinkAtATime) {
  struct Item {
    mp_lock_free_link link;
    long uses;
  } items[2] = {};
  mp_lock_free_stack stack = {};
  mp_lock lock = {};
  long total = 0;
  for (Item &item : items)
    mp_lock_free_push(&stack, &item.link);
  std::vector<std::thread> threads(4);
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      for (int round = 0; round < 50000; round++) {
        auto *item = reinterpret_cast<Item *>(mp_lock_free_pop(&stack));
        if (!item)
          continue;
        item->uses++;
        mp_lock_free_push(&stack, &item->link);
        mp_lock_acquire(&lock);
        total++;
        mp_lock_release(&lock);
      }
    });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(items[0].uses + items[1].uses, total);
  EXPECT_TRUE(mp_lock_free_pop(&stack) && mp_lock_free_pop(&stack) && !mp_lock_free_pop(&stack));
}
