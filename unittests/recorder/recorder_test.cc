#include "support.h"

extern "C" {
#include "recorder/recorder.h"
#include "recorder/snapshot.h"
#include "recorder/timeline.h"
}

namespace {
struct Recorder : testing::Test {
  mp_thread *self = nullptr;

  void SetUp() override {
    mp_recorder_settings = {8, [](mp_thread *) {}, [](mp_thread *) {}, [](uint64_t) {},
                            [](uint64_t) {}};
    mp_threads_start();
    mp_recorder_after_fork();
    self = mp_thread_enter(MP_TO_ALLOCATE);
  }
  void TearDown() override { mp_thread_leave(self); }

  mp_live_block allocate(uint64_t frame, uint64_t size) {
    mp_trace trace = {&frame, 1, 0, frame * MP_HASH_MULTIPLIER};
    mp_site *site = mp_site_of_trace(&self->sites, &trace);
    if (!site)
      site = mp_site_create(&self->sites, &self->arena,
                            mp_depot_intern(&mp_depot, &self->arena, &trace), self->identity);
    mp_live_block block = {site, size, 0, 0, 1};
    mp_recorder_add(self, 1, &block, 0);
    return block;
  }

  static std::map<uint64_t, uint64_t> peaks() {
    mp_snapshot snapshot;
    std::map<uint64_t, uint64_t> result;
    EXPECT_TRUE(mp_snapshot_take(&snapshot));
    for (size_t index = 0; index < snapshot.source.stack_count; index++) {
      mp_stack_outline outline;
      mp_mib mib;
      memprof_context context = {};
      if (snapshot.source.outline(&snapshot, index, &outline))
        snapshot.source.figures(&snapshot, index, &mib, &context);
      if (context.peak_bytes)
        result[outline.frames[0]] = context.peak_bytes;
    }
    mp_snapshot_drop(&snapshot);
    return result;
  }
};
} // namespace

TEST_F(Recorder, ThePeakIsExactOnOneThread) {
  std::mt19937 random(1);
  std::vector<mp_live_block> live;
  std::map<uint64_t, uint64_t> now, at_peak;
  uint64_t size = 0, peak = 0;
  for (int step = 0; step < 30000 || !live.empty(); step++) {
    if (step < 30000 && (live.empty() || random() % 2)) {
      uint64_t frame = random() % 100;
      live.push_back(allocate(frame, 1 + random() % (random() % 20 ? 100 : 100000)));
      now[frame] += live.back().size;
      if ((size += live.back().size) > peak)
        peak = size, at_peak = now;
      continue;
    }
    std::swap(live[random() % live.size()], live.back());
    uint64_t frame = live.back().site->stack->frames[0];
    mp_recorder_remove(self, 1, &live.back());
    size -= live.back().size;
    if (!(now[frame] -= live.back().size))
      now.erase(frame);
    live.pop_back();
    ASSERT_EQ(mp_level_now(), size);
  }
  EXPECT_EQ(peaks(), at_peak);
}

TEST_F(Recorder, CountsPass32Bits) {
  mp_live_block block = allocate(1, 10);
  block.weight = uint64_t(1) << 33;
  mp_recorder_add(self, 1, &block, 0);
  mp_recorder_remove(self, 1, &block);
  EXPECT_EQ(block.site->freed.alloc_count, block.weight);
  EXPECT_EQ(peaks()[1], 10 * block.weight + 10);
}

TEST_F(Recorder, TheTimelineStaysSmallAndKeepsItsHighPoint) {
  const uint64_t year = uint64_t(1) << 35;
  allocate(1, 100);
  for (uint64_t now = 1; now < year; now += now / 300 + 1) {
    mp_live_block spike = {};
    if (now / 1000000 == 1)
      spike = allocate(2, 5000);
    mp_timeline_tick(now);
    if (spike.site)
      mp_recorder_remove(self, 1, &spike);
  }
  std::vector<memprof_moment> moments(MP_TIMELINE_CAPACITY + 1);
  moments.resize(mp_timeline_copy(moments.data(), year));
  EXPECT_GT(moments.size(), 100u);
  EXPECT_EQ(moments[0].heap_size, 5100u);
  EXPECT_EQ(moments[0].largest[0].bytes, 5000u);
  EXPECT_EQ(moments.back().heap_size, 100u);
}
