#include "support.h"

extern "C" {
#include "os/cgroup.h"
}

#include <filesystem>
#include <fstream>
#include <sys/stat.h>

namespace {

// A folder that stands for the root of the file system.
struct Cgroup : testing::Test {
  std::string root = testing::TempDir() + "/cgroup-XXXXXX";
  void SetUp() override { ASSERT_TRUE(mkdtemp(root.data())); }
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string &name, const char *text) const {
    const std::filesystem::path path = root + "/sys/fs/cgroup" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  mp_memory_limit read(const char *membership) const {
    return mp_memory_limit_of(root.c_str(), membership);
  }
};

TEST_F(Cgroup, TakesTheLimitWithTheLeastLeft) {
  write("/pod/app/memory.max", "max\n");
  write("/pod/app/memory.high", "max\n");
  EXPECT_EQ(read("0::/pod/app\n").limit, 0u);
  write("/pod/app/memory.max", "5000\n");
  write("/pod/app/memory.current", "1000\n");
  const mp_memory_limit own = read("0::/pod/app\n");
  EXPECT_EQ(own.limit, 5000u);
  write("/pod/memory.max", "9000\n");
  write("/pod/memory.current", "8000\n");
  write("/pod/memory.stat", "shmem 900\ninactive_file 30\nactive_file 4\nfile_dirty 9\n");
  const mp_memory_limit outer = read("0::/pod/app\n");
  EXPECT_EQ(outer.limit, 9000u);
  EXPECT_EQ(outer.used, 7966u);
  EXPECT_NE(outer.group, own.group);
  EXPECT_FALSE(outer.is_throttle);
  write("/pod/app/memory.high", "1500\n");
  EXPECT_EQ(read("0::/pod/app\n").limit, 1500u);
  EXPECT_TRUE(read("0::/pod/app\n").is_throttle);
}

TEST_F(Cgroup, CountsTheKillsOfTheInnermostGroup) {
  write("/pod/memory.max", "max\n");
  EXPECT_FALSE(read("0::/pod/app\n").has_oom_kills);
  write("/pod/memory.events", "oom 9\noom_kill 7\n");
  write("/pod/app/memory.max", "max\n");
  write("/pod/app/memory.events", "oom 5\noom_kill 2\noom_group_kill 1\n");
  EXPECT_EQ(read("0::/pod/app\n").oom_kills, 2u);
  write("/memory/app/memory.limit_in_bytes", "9223372036854771712\n");
  write("/memory/app/memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 3\n");
  EXPECT_EQ(read("4:memory:/app\n").oom_kills, 3u);
  EXPECT_EQ(read("4:memory:/app\n").limit, 0u);
}

TEST_F(Cgroup, TellsWhenOnlyTheOutermostGroupIsMounted) {
  write("/memory.max", "700\n");
  EXPECT_TRUE(read("0::/\n").is_own_visible);
  EXPECT_EQ(read("0::/docker/abc\n").limit, 700u);
  EXPECT_FALSE(read("0::/docker/abc\n").is_own_visible);
  EXPECT_EQ(read("0::/../sibling\n").limit, 0u);
}

TEST_F(Cgroup, DoesNotWaitForAPipe) {
  write("/other", "");
  ASSERT_EQ(mkfifo((root + "/sys/fs/cgroup/memory.max").c_str(), 0600), 0);
  EXPECT_EQ(read("0::/\n").limit, 0u);
}

} // namespace
