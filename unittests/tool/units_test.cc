#include "support.h"

extern "C" {
#include "support/units.h"
}

TEST(Units, InWords) {
  EXPECT_STREQ(bytes_in_words(1023).text, "1023 B");
  EXPECT_STREQ(bytes_in_words(1536).text, "1.50 KiB");
  EXPECT_STREQ(bytes_in_words(1048575).text, "1.00 MiB");
  EXPECT_STREQ(bytes_in_words(UINT64_MAX).text, "16.0 EiB");
  EXPECT_STREQ(count_in_words(1002003).text, "1,002,003");
  EXPECT_STREQ(time_in_words(12345).text, "12.3 s");
}

TEST(Units, Parsing) {
  uint64_t amount;
  for (const auto &[text, expected] : std::map<std::string, uint64_t>{
           {"0", 0}, {"12 bytes", 12}, {"512K", 524288}, {"1.5 mib", 1572864}, {"2MB", 2000000}}) {
    EXPECT_TRUE(parse_amount(text.c_str(), true, &amount)) << text;
    EXPECT_EQ(amount, expected);
  }
  EXPECT_TRUE(parse_amount("25k", false, &amount) && amount == 25000);
  EXPECT_FALSE(parse_amount("25KiB", false, &amount));
  for (const char *text :
       {"", "-1", "1,000", "1.000", "1e3", "0x10", "1.2.3K", "5 iB", "99999999999T"})
    EXPECT_FALSE(parse_amount(text, true, &amount)) << text;
}
