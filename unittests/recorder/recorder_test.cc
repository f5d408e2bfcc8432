#include "support.h"

#include <set>

extern "C" {
#include "blocks/address_table.h"
#include "ledger/reading.h"
#include "ledger/snapshot.h"
#include "recorder/recorder.h"
#include "recorder/timeline.h"
}

namespace {
struct Recorder : testing::Test {
  mp_ledger *ledger = mp_ledger_open(nullptr, mp_current_ledger(), MP_COUNTS_NOTHING);
  struct Stack {
    std::vector<uint64_t> frames;
    mp_mib mib;
    memprof_context context;
  };

  void SetUp() override {
    const auto ignore = [](auto...) {};
    mp_recorder_settings = {&mp_address_table, 64, 100000, ignore, ignore, ignore, nullptr, ignore};
    mp_threads_start();
    mp_threads_use(ledger);
  }

  static mp_live_block allocate(std::vector<uint64_t> frames, uint64_t size, uint64_t weight = 1) {
    mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
    frames.push_back(0);
    const mp_trace trace = mp_trace_of(frames.data(), frames.size() - 1, 0);
    const mp_ref entry = mp_stack_entry_for(&self->maker, &trace, mp_recorder_settings.stack_limit);
    const mp_live_block block = {self->first_key + entry, size, 0, 0, {weight, weight}};
    mp_recorder_add(self, 1, &block, 0);
    mp_thread_leave(self);
    return block;
  }

  static void release(const mp_live_block &block) {
    mp_thread *self = mp_thread_enter(MP_TO_RELEASE);
    mp_recorder_remove(self, 1, &block, MP_COUNTS_NOTHING);
    mp_thread_leave(self);
  }

  std::vector<Stack> stacks() const {
    const auto snapshot = std::make_unique<mp_snapshot>();
    const mp_snapshot_plan plan = mp_snapshot_prepare(&ledger->view, MP_LEDGER_CAPACITY, true);
    std::vector<char> workspace(mp_snapshot_workspace_size(&ledger->view, &plan));
    mp_snapshot_take(snapshot.get(), &ledger->view, &plan, workspace.data(), 0);
    const mp_profile_source &source = snapshot->source;
    std::vector<Stack> found;
    for (size_t index = 0; index < source.stack_count; index++) {
      mp_stack_outline outline;
      if (!source.outline(source.stacks, index, &outline))
        continue;
      const uint64_t *frames = source.frames(source.stacks, index, outline.depth);
      Stack &stack = found.emplace_back(Stack{{frames, frames + outline.depth}});
      source.figures(source.stacks, index, &stack.mib, &stack.context);
    }
    return found;
  }

  std::map<uint64_t, uint64_t> peaks() const {
    std::map<uint64_t, uint64_t> result;
    for (const Stack &stack : stacks())
      if (stack.context.peak_bytes)
        result[stack.frames[0]] = stack.context.peak_bytes;
    return result;
  }
};
} // namespace

TEST_F(Recorder, ThePeakIsExactOnOneThread) {
  std::mt19937 random(1);
  std::vector<std::pair<uint64_t, mp_live_block>> live;
  std::map<uint64_t, uint64_t> now, at_peak;
  uint64_t size = 0, peak = 0;
  for (int step = 0; step < 30000 || !live.empty(); step++) {
    if (step < 30000 && (live.empty() || random() % 2)) {
      const uint64_t frame = 1 + random() % 100,
                     bytes = 1 + random() % (random() % 20 ? 100 : 100000);
      live.emplace_back(frame, allocate({frame}, bytes));
      now[frame] += bytes;
      if ((size += bytes) > peak)
        peak = size, at_peak = now;
      continue;
    }
    std::swap(live[random() % live.size()], live.back());
    const auto [frame, block] = live.back();
    release(block);
    size -= block.size;
    if (!(now[frame] -= block.size))
      now.erase(frame);
    live.pop_back();
    ASSERT_EQ(mp_current_heap_size(ledger), size);
  }
  EXPECT_EQ(peaks(), at_peak);
}

TEST_F(Recorder, CountsPass32Bits) {
  const uint64_t weight = uint64_t(1) << 33;
  allocate({1}, 10);
  release(allocate({1}, 10, weight));
  EXPECT_EQ(stacks().at(0).mib.alloc_count, weight + 1);
  EXPECT_EQ(peaks()[1], 10 * weight + 10);
}

TEST_F(Recorder, StacksThatShareFramesComeBackWhole) {
  std::mt19937 random(1);
  std::map<std::vector<uint64_t>, uint64_t> expected, found;
  for (int step = 0; step < 20000; step++) {
    std::vector<uint64_t> frames(1 + random() % 40);
    for (uint64_t &frame : frames)
      frame = random() % 9 ? 1 : 1 + random() % 3;
    expected[frames] += allocate(frames, 1 + random() % 99).size;
  }
  for (const Stack &stack : stacks())
    EXPECT_TRUE(found.emplace(stack.frames, stack.mib.total_size).second);
  EXPECT_TRUE(found == expected);
}

// Each thread needs far more shards than it can cache. The blocks that it frees were allocated by
// another thread, and one block of each stack stays live throughout.
TEST_F(Recorder, ShardsAreCountedOnceDuringEvictions) {
  const uint64_t entries = 6000, rounds = 20, size = 8;
  for (uint64_t entry = 1; entry <= entries; entry++)
    allocate({entry}, size);
  std::vector<std::atomic<uint64_t>> handed(entries + 1);
  std::atomic<uint64_t> running = 4;
  std::vector<std::thread> threads;
  const uint64_t thread_count = running;
  while (threads.size() < thread_count)
    threads.emplace_back([&] {
      for (uint64_t step = 0; step < rounds * entries; step++)
        if (uint64_t key =
                handed[1 + step % entries].exchange(allocate({1 + step % entries}, size).key))
          release({key, size, 0, 0, {1, 1}});
      running--;
    });
  std::map<uint64_t, uint64_t> seen;
  while (running && !HasFailure())
    for (const Stack &stack : stacks()) {
      EXPECT_GE(stack.mib.alloc_count, seen[stack.frames[0]]);
      seen[stack.frames[0]] = stack.mib.alloc_count;
    }
  for (std::thread &thread : threads)
    thread.join();
  ASSERT_EQ(stacks().size(), entries);
  for (const Stack &stack : stacks()) {
    ASSERT_EQ(stack.mib.alloc_count, 1 + thread_count * rounds);
    ASSERT_EQ(stack.context.live_bytes, 2 * size);
  }
  EXPECT_LT(ledger->used, 5 * MP_MIB);
}

TEST_F(Recorder, AThreadThatEndsLeavesNothingInThePeak) {
  std::thread([] { release(allocate({1}, 1000)); }).join();
  release(allocate({2}, 10));
  EXPECT_EQ(peaks(), (std::map<uint64_t, uint64_t>{{1, 1000}}));
}

TEST_F(Recorder, OthersWaitDuringAPause) {
  std::atomic<uint64_t> done = 0;
  std::atomic<bool> is_over = false;
  std::thread other([&] {
    for (; !is_over; done++)
      allocate({1}, 1);
  });
  while (!done)
    std::this_thread::yield();
  mp_threads_pause();
  const uint64_t before = done;
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_LE(done, before + 1);
  mp_threads_resume();
  is_over = true;
  other.join();
}

TEST_F(Recorder, AStateForgetsTheStackOfItsLastThread) {
  alignas(8) static char room[4096];
  mp_thread *first = nullptr;
  std::thread([&] {
    first = mp_thread_enter(MP_TO_ALLOCATE);
    first->walker.probe.floor = 4096;
    first->remembered.room = room;
    first->remembered.room_used = first->remembered.room_size = sizeof room;
    mp_thread_leave(first);
  }).join();
  std::thread([&] {
    mp_thread *second = mp_thread_enter(MP_TO_ALLOCATE);
    EXPECT_EQ(second, first);
    EXPECT_EQ(second->walker.probe.floor, 0u);
    EXPECT_LT(second->remembered.room_used, sizeof room);
    mp_thread_leave(second);
  }).join();
}

TEST_F(Recorder, TheTimelineStaysSmallAndKeepsItsHighPoint) {
  const uint64_t year = uint64_t(1) << 35;
  allocate({1}, 100);
  for (uint64_t now = 1; now < year; now += now / 300 + 1) {
    const mp_live_block spike = allocate({2}, now / 1000000 == 1 ? 5000 : 0);
    mp_timeline_note(ledger, &ledger->view.header->malloc, &ledger->timeline, now, 100, nullptr);
    release(spike);
  }
  const mp_heap_totals *heap = &ledger->view.header->malloc;
  ASSERT_GT(heap->moment_count, 100u);
  EXPECT_EQ(heap->moments[0].heap_size, 5100u);
  EXPECT_EQ(heap->moments[0].largest[0].bytes, 5000u);
  EXPECT_EQ(heap->moments[heap->moment_count - 1].heap_size, 100u);
}

TEST_F(Recorder, ATimelinePointReadsFewEntriesAndSoonFindsALargeOne) {
  const uint64_t entries = 50000;
  for (uint64_t entry = 1; entry <= entries; entry++)
    allocate({entry}, entry == entries / 2 ? 1000 : 1);
  const memprof_moment *moments = ledger->view.header->malloc.moments;
  for (uint64_t count = 0; count < 60; count++)
    mp_timeline_note(ledger, &ledger->view.header->malloc, &ledger->timeline, 100 * count, 0,
                     nullptr);
  EXPECT_EQ(moments[0].heap_size, entries + 999);
  EXPECT_EQ(moments[0].largest[0].bytes, 1u);
  EXPECT_EQ(moments[59].largest[0].bytes, 1000u);
}

TEST(Traces, FlagsDoNotCancelADifferenceInFrames) {
  std::set<std::pair<uint64_t, uint64_t>> hashes;
  for (uint32_t flags = 0; flags < 64; flags++)
    for (uint64_t frame = 0x1000; frame < 0x1100; frame++) {
      uint64_t frames[] = {frame, 0x2000, 0};
      const mp_trace trace = mp_trace_of(frames, 2, flags);
      ASSERT_TRUE(hashes.emplace(trace.hash[0], trace.hash[1]).second) << flags << " " << frame;
    }
}
