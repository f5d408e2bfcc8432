#include "support.h"

extern "C" {
#include "os/clock.h"
}

TEST(Clock, NoticesAPauseAfterABurst) {
  mp_clock_start();
  mp_clock clock = {};
  for (int call = 0; call < 100000; call++)
    if (mp_clock_is_stale(&clock))
      mp_clock_refresh(&clock);
  mp_clock_refresh(&clock);
  uint64_t before = clock.now;
  EXPECT_LE(before, mp_clock_read());
  usleep(30000);
  EXPECT_TRUE(mp_clock_is_stale(&clock));
  mp_clock_refresh(&clock);
  EXPECT_GE(clock.now, before + 30);
  EXPECT_TRUE(mp_clock_is_stale(&clock)) << "calls that are far apart each read the clock";
}

TEST(Clock, KnowsTheCpu) {
  mp_clock_start();
  cpu_set_t here = {};
  int cpu = sched_getcpu();
  CPU_SET(cpu, &here);
  ASSERT_EQ(sched_setaffinity(0, sizeof here, &here), 0);
  EXPECT_EQ(mp_current_cpu(), uint32_t(cpu));
  EXPECT_EQ(mp_current_cpu_slow(), uint32_t(cpu));
}
