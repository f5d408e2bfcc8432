#include <gtest/gtest.h>

#include <csignal>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <sys/stat.h>
#include <unistd.h>

extern "C" {
#include "support/untrusted_path.h"
}

namespace {

namespace fs = std::filesystem;

// A root with /a/b/file in it, and a file named `secret` both in it and beside it.
class UntrustedPath : public testing::Test {
protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "untrusted-XXXXXX";
    ASSERT_TRUE(mkdtemp(pattern.data()));
    top = pattern;
    fs::create_directories(top / "root/a/b");
    std::ofstream(top / "root/a/b/file") << "file";
    std::ofstream(top / "root/secret") << "inside";
    std::ofstream(top / "secret") << "outside";
    root = open((top / "root").c_str(), O_PATH);
  }

  void TearDown() override {
    close(root);
    fs::remove_all(top);
  }

  // Its contents and its real path.
  static std::string contents(int from, const std::string &path) {
    char *real = nullptr, text[16] = "";
    const int file = open_untrusted_path(from, path.c_str(), &real);
    if (file < 0)
      return "refused";
    EXPECT_GE(read(file, text, sizeof text - 1), 0);
    close(file);
    const std::string result = std::string(text) + " at " + real;
    free(real);
    return result;
  }

  fs::path top;
  int root = -1;
};

TEST_F(UntrustedPath, FollowsLinksWithinTheRoot) {
  fs::create_symlink("/a/b", top / "root/absolute");
  fs::create_symlink("../a/./b//file", top / "root/a/relative");
  for (const char *path :
       {"/a/b/file", "a/b/file", "/absolute/file", "/a/relative", "/absolute/../b/file"})
    EXPECT_EQ(contents(root, path), "file at /a/b/file") << path;
}

TEST_F(UntrustedPath, NeverLeavesTheRoot) {
  fs::create_symlink("../../secret", top / "root/a/up");
  fs::create_symlink("/secret", top / "root/a/down");
  fs::create_symlink(top / "secret", top / "root/file-outside");
  fs::create_symlink(top, top / "root/folder-outside");
  for (const char *path : {"../secret", "/a/b/../../../secret", "/a/up", "/a/down"})
    EXPECT_EQ(contents(root, path), "inside at /secret") << path;
  EXPECT_EQ(contents(root, top / "secret"), "refused");
  EXPECT_EQ(contents(root, "/file-outside"), "refused");
  EXPECT_EQ(contents(root, "/folder-outside/secret"), "refused");
}

TEST_F(UntrustedPath, TakesALinkOfProcForItsText) {
  const int proc = open("/proc/self", O_PATH);
  EXPECT_EQ(contents(proc, "/root" + (top / "secret").string()), "refused");
  close(proc);
}

TEST_F(UntrustedPath, GivesUpOnALoop) {
  fs::create_symlink("/loop", top / "root/loop");
  EXPECT_EQ(contents(root, "/loop"), "refused");
}

TEST_F(UntrustedPath, OpensOnlyRegularFiles) {
  ASSERT_EQ(mkfifo((top / "root/pipe").c_str(), 0600), 0);
  for (const char *path : {"/pipe", "/a", "/", "", "/nothing"})
    EXPECT_EQ(contents(root, path), "refused") << path;
  EXPECT_EQ(contents(AT_FDCWD, top / "root/pipe"), "refused");
  EXPECT_EQ(contents(AT_FDCWD, "/dev/null"), "refused");
  EXPECT_EQ(contents(AT_FDCWD, "/proc/self/status"), "refused");
}

TEST_F(UntrustedPath, DoesNotWaitForALease) {
  const auto previous = signal(SIGIO, SIG_IGN);
  const int leased = open((top / "root/secret").c_str(), O_RDWR);
  ASSERT_EQ(fcntl(leased, F_SETLEASE, F_WRLCK), 0);
  EXPECT_EQ(contents(root, "/secret"), "refused");
  close(leased);
  signal(SIGIO, previous);
  EXPECT_EQ(contents(root, "/secret"), "inside at /secret");
}

} // namespace
