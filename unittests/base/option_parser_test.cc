#include "support.h"

extern "C" {
#include "runtime/options.h"
}

namespace {
std::map<std::string, std::string> files;
std::string unknown;

struct OptionParser : testing::Test {
  struct mp_options values = mp_options;
  mp_arena arena = {};

  std::string parse(const char *text) {
    mp_option_parser parser = mp_options_parser(&values, &arena);
    parser.unknown = [](const char *name, const char *) { unknown += name; };
    parser.read_file = [](const char *path, char *room, size_t, size_t *size) {
      if (!files.count(path))
        return ENOENT;
      *size = files[path].copy(room, files[path].size());
      return 0;
    };
    return mp_options_parse(&parser, text, "here") ? "" : parser.error;
  }
};
} // namespace

TEST_F(OptionParser, SeparatorsQuotesAndOrder) {
  EXPECT_EQ(parse(":verbosity=1,verbosity=-2 \t\nlog_path='a:b \"c'atexit=yes:log_suffix=x;y=z"),
            "");
  EXPECT_EQ(values.verbosity, -2);
  EXPECT_STREQ(values.log_path, "a:b \"c");
  EXPECT_TRUE(values.atexit);
  EXPECT_STREQ(values.log_suffix, "x;y=z");
}

TEST_F(OptionParser, SpacesAroundTheSign) {
  EXPECT_EQ(parse("log_suffix= verbosity = 3 log_path= x # atexit=1\nexitcode =4"), "");
  EXPECT_STREQ(values.log_suffix, "");
  EXPECT_STREQ(values.log_path, "x");
  EXPECT_EQ(values.verbosity + values.exitcode, 7);
  EXPECT_FALSE(values.atexit);
}

TEST_F(OptionParser, SignalsHandlersAndUnknownNames) {
  EXPECT_EQ(parse("dump_signal=sigusr2:handle_segv=0:handle_abort=2:other=1:detect_leaks=0"), "");
  EXPECT_EQ(values.dump_signal, SIGUSR2);
  EXPECT_TRUE(values.handle_abort && !values.handle_segv);
  EXPECT_EQ(unknown, "other");
}

TEST_F(OptionParser, AnIncludeTakesEffectAtItsPosition) {
  files = {{"f", "\xef\xbb\xbfVerbosity=2\r\nexitcode=2\r\n"}, {"wide", std::string("a\0=\0", 4)}};
  EXPECT_EQ(parse("verbosity=1:include=f:exitcode=3:include_if_exists=g"), "");
  EXPECT_EQ(values.verbosity, 2);
  EXPECT_EQ(values.exitcode, 3);
  EXPECT_THAT(parse("include=wide"), testing::HasSubstr("UTF-8"));
}

TEST_F(OptionParser, MistakesNameTheOption) {
  for (std::string item :
       {"atexit=2", "exitcode=1x", "exitcode=", "detect_leaks=x", "dump_signal=SIGNONE",
        "dump_interval=99999999999999999999", "log_path=\"a", "log_path"})
    EXPECT_THAT(parse(item.c_str()), testing::HasSubstr(item.substr(0, item.find('='))));
}
