// The lock-free protocols under ThreadSanitizer, which follows the declared orderings and not this
// processor's. Each test hands plain data from thread to thread through one of them.

#include "support.h"

extern "C" {
#include "base/lock.h"
#include "base/word_map.h"
#include "blocks/address_table.h"
#include "blocks/slab_heap.h"
#include "blocks/slab_store.h"
#include "recorder/recorder.h"

// The sanitizer leaves little address space.
unsigned __wrap_mp_process_address_bits(void) { return 36; }
}

namespace {
enum { THREADS = 4 };

template <typename Work> void on_all_threads(Work work) {
  std::thread threads[THREADS];
  for (uint64_t number = 0; number < THREADS; number++)
    threads[number] = std::thread(work, number);
  for (std::thread &thread : threads)
    thread.join();
}

// Each slot orders only the threads that exchange through it.
std::atomic<uintptr_t> places[4096];

uintptr_t hand_over(uint64_t step, uintptr_t value) {
  return places[step % std::size(places)].exchange(value, std::memory_order_acq_rel);
}
} // namespace

TEST(Protocols, TheLockAndTheLockFreeStack) {
  struct Item {
    mp_lock_free_link link;
    uint64_t uses;
  } items[THREADS] = {};
  mp_lock_free_stack stack = {};
  mp_lock lock = {};
  uint64_t total = 0;
  for (Item &item : items)
    mp_lock_free_push(&stack, &item.link);
  on_all_threads([&](uint64_t) {
    for (int step = 0; step < 20000; step++) {
      auto *item = reinterpret_cast<Item *>(mp_lock_free_pop(&stack));
      item->uses++;
      mp_lock_free_push(&stack, &item->link);
    }
    for (int step = 0; step < 20000; step++)
      mp_lock_acquire(&lock), total++, mp_lock_release(&lock);
  });
  EXPECT_EQ(items[0].uses + items[1].uses + items[2].uses + items[3].uses, total);
}

TEST(Protocols, TheWordMap) {
  static mp_word_map map;
  on_all_threads([](uint64_t) {
    mp_arena arena = {};
    for (uint64_t key = 0; key < 20000; key++)
      ASSERT_EQ(*mp_word_map_add(&map, key, ~key, &arena), ~key);
  });
}

TEST(Protocols, TheSlabHeap) {
  static mp_heap_cache caches[THREADS];
  const mp_slab_settings settings = {};
  ASSERT_TRUE(mp_slab_store_prepare() && mp_slab_store_start(&settings));
  const auto allocate = [](uint64_t thread, uint64_t step) {
    const mp_live_block live = {MP_NO_STACK_ENTRY, 1 + step * 37 % (step % 100 ? 3000 : 200000)};
    const mp_heap_block block = mp_heap_allocate(&caches[thread], live.size, 1);
    mp_record_publish(block.record, &live);
    *reinterpret_cast<uint64_t *>(block.address) = block.address;
    return block.address;
  };
  const auto count = [](void *sum, uintptr_t, const mp_live_block *) { ++*(uint64_t *)sum; };
  on_all_threads([&](uint64_t thread) {
    for (uint64_t step = 0, seen = 0; step < (thread ? 3000 : 30); step++)
      thread ? void(allocate(thread, step)) : mp_slab_store.for_each_in_order(count, &seen);
  });
  on_all_threads([&](uint64_t thread) {
    for (uint64_t step = 0; step < 10000 * (thread + 1); step++)
      if (const uintptr_t address = hand_over(step, allocate(thread, step))) {
        ASSERT_EQ(*reinterpret_cast<uint64_t *>(address), address);
        mp_heap_unpublish(mp_heap_block_at(address));
        mp_heap_release(&caches[thread], mp_heap_block_at(address));
      }
    mp_heap_park(&caches[thread], true);
  });
  uint64_t live = 0;
  mp_slab_store.for_each_in_order(count, &live);
  EXPECT_EQ(live, size_t(3) * 3000 + std::size(places));
}

// Threads start and end, race to make the same stack entries, and need more shards than they cache.
TEST(Protocols, TheRecorderAndTheAddressTable) {
  const auto ignore = [](auto...) {};
  mp_recorder_settings = {&mp_address_table, 64, 100000, ignore, ignore, ignore, nullptr, ignore};
  mp_threads_start();
  mp_threads_use(mp_ledger_open(nullptr, nullptr, MP_COUNTS_NOTHING));
  for (uint64_t round = 0; round < 3; round++)
    on_all_threads([round](uint64_t thread) {
      for (uint64_t step = 0; step < 20000; step++) {
        mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
        auto *cache = reinterpret_cast<mp_table_cache *>(self->store);
        uint64_t frames[12] = {1 + step / 2 % 5000, 2, 3, 4, step / 2 % 7, 6, 7, 8, 9, 10, 11};
        const mp_trace trace = mp_trace_of(frames, 11, 0);
        uintptr_t address = (1 + ((round * 20000 + step) * THREADS + thread)) * 1024;
        mp_live_block block = {self->first_key + mp_stack_entry_for(&self->maker, &trace, 100000),
                               step % 500 ? 8 : MP_RECORD_SIZE_MAX,
                               0,
                               0,
                               {1, 1}};
        ASSERT_TRUE(!mp_table_prepare_insert(address, block.size) &&
                    mp_table_insert(cache, address, &block) == MP_INSERTED);
        mp_recorder_add(self, address, &block, 0);
        if ((address = hand_over(step, address))) {
          ASSERT_TRUE(mp_table_take(cache, address, &block));
          mp_recorder_remove(self, address, &block, MP_COUNTS_NOTHING);
        }
        mp_thread_leave(self);
      }
    });
}
