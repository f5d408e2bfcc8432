#include "support.h"

extern "C" {
#include "base/print.h"
#include "os/files.h"
}

TEST(Print, Formats) {
  char text[100] = "";
  EXPECT_TRUE(mp_append(text, sizeof text, "%d %ld %zu %02x %.*s%c%%", 0, INT64_MIN, SIZE_MAX, 10,
                        2, "abc", '!'));
  EXPECT_STREQ(text, "0 -9223372036854775808 18446744073709551615 0a ab!%");
}

TEST(Print, CutsWhatDoesNotFit) {
  char text[5] = "a";
  EXPECT_TRUE(mp_append(text, sizeof text, "bcd"));
  EXPECT_FALSE(mp_append(text, sizeof text, "e"));
  EXPECT_STREQ(text, "abcd");
}

TEST(Print, ABrokenPipeIsAnErrorAndNoSignal) {
  int ends[2];
  ASSERT_EQ(pipe(ends) || close(ends[0]), 0);
  EXPECT_EQ(mp_file_write(ends[1], "x", 1), EPIPE);
  close(ends[1]);
}
