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

TEST(Regions, ReadsTheBriefListWithFullNames) {
  const std::string prefix = std::to_string(getpid()) + "-", name = "/a b/" + std::string(500, 'c');
  const std::string path = testing::TempDir() + "/" + prefix + "maps";
  std::ofstream(path) << "1000-3000 r-xp 0001f000 08:01 4711       " << name << "\n"
                      << "2000-3000 r--p 00000000 00:00 0 [listed twice]\n"
                      << "a000-b000 rw-p 00000000 00:00 0 \n";
  const int folder = open(testing::TempDir().c_str(), O_PATH);
  const auto regions = std::make_unique<mp_regions>();
  mp_region region;
  regions->is_brief = true;
  mp_regions_open(regions.get(), folder, prefix.c_str());
  EXPECT_STREQ(mp_regions_next_brief(regions.get(), &region), name.c_str());
  EXPECT_EQ(region.range.size, 0x2000u);
  EXPECT_EQ(region.offset, 0x1f000u);
  EXPECT_EQ(region.inode, 4711u);
  EXPECT_TRUE(region.is_executable);
  EXPECT_STREQ(mp_regions_next_brief(regions.get(), &region), "");
  EXPECT_EQ(region.range.start, 0xa000u);
  EXPECT_FALSE(region.is_executable);
  EXPECT_EQ(mp_regions_next_brief(regions.get(), &region), nullptr);
  EXPECT_TRUE(mp_regions_close(regions.get()));
  close(folder);
  unlink(path.c_str());
}

} // namespace
