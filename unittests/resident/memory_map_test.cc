#include "support.h"

extern "C" {
#include "resident/memory_map.h"
}

#include <fcntl.h>
#include <fstream>
#include <memory>
#include <unistd.h>

namespace {

// The number of regions in a list with this text, or -1 if it is refused.
int CountRegions(const std::string &text) {
  const std::string prefix = std::to_string(getpid()) + "-";
  const std::string path = testing::TempDir() + "/" + prefix + "smaps";
  std::ofstream(path) << text;
  const int folder = open(testing::TempDir().c_str(), O_PATH);
  const auto regions = std::make_unique<mp_regions>();
  mp_region region;
  int count = 0;
  mp_regions_open(regions.get(), folder, prefix.c_str());
  while (mp_regions_next(regions.get(), &region))
    count++;
  close(folder);
  unlink(path.c_str());
  return mp_regions_close(regions.get()) ? count : -1;
}

TEST(Regions, RefusesAListInAnUnknownFormat) {
  const std::string heading = "1000-2000 rw-p 00000000 00:00 0\n", rss = "Rss: 4 kB\n",
                    anonymous = "Anonymous: 4 kB\n", flags = "VmFlags: rd wr\n";
  EXPECT_EQ(CountRegions(heading + rss + "New: 1\n" + anonymous + flags), 1);
  EXPECT_EQ(CountRegions(heading + rss + anonymous), -1);
  EXPECT_EQ(CountRegions(heading + rss + flags), -1);
  EXPECT_EQ(CountRegions(heading + anonymous + flags), -1);
  EXPECT_EQ(CountRegions("- rw-p\n" + rss + anonymous + flags), -1);
}

} // namespace
