#include "support.h"

extern "C" {
#include "analysis/sites/cold.h"
}

static cold_verdict judge(uint64_t lifetime, uint64_t density, uint64_t run) {
  mp_mib mib = {};
  mib.alloc_count = 2;
  mib.total_lifetime = 2 * lifetime;
  mib.total_lifetime_access_density = 2 * density;
  return judge_coldness({COMPILER_COLD_DENSITY, COMPILER_COLD_LIFETIME}, &mib, run);
}

TEST(Cold, ThresholdsAndNearMisses) {
  EXPECT_TRUE(is_cold(judge(200000, 4, 200000)));
  EXPECT_TRUE(judge(199999, 4, 200000).too_short);
  EXPECT_TRUE(judge(200000, 5, 200000).too_busy && judge(200000, 5, 200000).is_near_miss);
  EXPECT_FALSE(judge(200000, 500, 200000).is_near_miss);
  EXPECT_TRUE(judge(900, 100, 1000).is_near_miss);
  EXPECT_FALSE(judge(1, 0, 1000).is_near_miss);
}
