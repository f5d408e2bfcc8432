#include "support.h"

extern "C" {
#include "os/mapping.h"
}

namespace {
struct MappingCache : testing::Test {
  void SetUp() override { mp_map_set_caching(true); }
  void TearDown() override { mp_map_set_caching(false); }
};

char *map(size_t size) { return static_cast<char *>(mp_map(size, "test", 0)); }
} // namespace

TEST_F(MappingCache, KeepsAMappingUntilItIsTurnedOff) {
  char *first = map(20000);
  mp_unmap(first, 20000);
  EXPECT_TRUE(mp_is_readable(reinterpret_cast<uintptr_t>(first)));
  EXPECT_EQ(map(20000), first);
  mp_unmap(first, 20000);
  mp_map_set_caching(false);
  EXPECT_FALSE(mp_is_readable(reinterpret_cast<uintptr_t>(first)));
}

TEST_F(MappingCache, GivesEachThreadZerosOfItsOwn) {
  std::vector<std::thread> threads(3);
  for (size_t seed = 0; seed < threads.size(); seed++)
    threads[seed] = std::thread([seed] {
      std::mt19937_64 random(seed);
      for (int round = 0; round < 500; round++) {
        const size_t size = 1 + random() % (MP_LARGEST_CACHED_MAPPING + 10000);
        char *bytes = map(size);
        ASSERT_EQ(std::string_view(bytes, size).find_first_not_of('\0'), std::string_view::npos);
        bytes[random() % size] = bytes[size - 1] = 1;
        mp_unmap(bytes, size);
      }
    });
  for (std::thread &thread : threads)
    thread.join();
}
