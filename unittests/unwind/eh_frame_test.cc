#include "support.h"

extern "C" {
#include "unwind/frame_rule.h"
}

using namespace std::string_literals;

// The rule at `offset` in a function of 100 bytes with these instructions.
static mp_frame_rule rule_of(const std::string &instructions, uintptr_t offset, size_t cut = 0) {
  auto word = [](size_t value) { return std::string(reinterpret_cast<char *>(&value), 4); };
  auto entry = [&](const std::string &body) { return word(body.size()) + body; };
  // At entry the CFA is rsp + 8, with the return address below it.
  std::string common = entry(word(0) + "\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01"s);
  const size_t function = 0x1000, at = 20 + common.size();
  std::string bytes =
      "\x01\x1b\x03\x3b" + word(16) + word(1) + word(function) + word(at) + common +
      entry(word(common.size() + 4) + word(function - at - 8) + word(100) + "\0"s + instructions);
  std::vector<char> exact(bytes.begin(), bytes.end() - long(std::min(cut, bytes.size() - 1)));
  mp_range range = {uintptr_t(exact.data()), exact.size()};
  mp_unwind_tables tables = {range.start, &range, 1};
  mp_frame_row row;
  return mp_frame_rule_of(mp_eh_frame_row(&tables, range.start + function + offset, &row), &row);
}

#define EXPECT_RULE(rule, ...)                                                                     \
  EXPECT_THAT((std::vector<int>{(rule).kind, (rule).cfa_offset, (rule).bp_offset}),                \
              testing::ElementsAre(__VA_ARGS__))

const char *const prologue = "\x41\x0e\x10\x86\x02\x43\x0d\x06";

TEST(EhFrame, FollowsAPrologue) {
  EXPECT_RULE(rule_of(prologue, 0), MP_FRAME_FROM_SP, 8, MP_BP_UNCHANGED);
  EXPECT_RULE(rule_of(prologue, 3), MP_FRAME_FROM_SP, 16, -16);
  EXPECT_RULE(rule_of(prologue, 99), MP_FRAME_LINKED, 16, -16);
  EXPECT_EQ(rule_of(prologue, 100).kind, MP_FRAME_NO_TABLE);
  EXPECT_EQ(rule_of(prologue, -1).kind, MP_FRAME_NO_TABLE);
}

TEST(EhFrame, RestoresAfterAnEpilogue) {
  std::string instructions = prologue + "\x44\x0a\x0c\x07\x08\xc6\x41\x0b"s;
  EXPECT_RULE(rule_of(instructions, 8), MP_FRAME_FROM_SP, 8, MP_BP_UNCHANGED);
  EXPECT_RULE(rule_of(instructions, 9), MP_FRAME_LINKED, 16, -16);
}

TEST(EhFrame, OtherKinds) {
  EXPECT_RULE(rule_of("\x10\x06\x02\x76\x00\x0f\x03\x76\x58\x06"s, 0), MP_FRAME_REALIGNED, -40, 0);
  EXPECT_RULE(rule_of("\x07\x06", 0), MP_FRAME_FROM_SP, 8, MP_BP_LOST);
  EXPECT_EQ(rule_of("\x07\x10", 0).kind, MP_FRAME_OUTERMOST);
  for (const char *unusual : {"\x0d\x03", "\x09\x06\x03", "\x0f\x02\x77\x08", "\x09\x10\x05"})
    EXPECT_EQ(rule_of(unusual, 0).kind, MP_FRAME_UNUSUAL);
  for (const char *malformed : {"\x0b", "\x3f", "\x0e\xff"})
    EXPECT_EQ(rule_of(malformed, 0).kind, MP_FRAME_MALFORMED);
}

TEST(EhFrame, EveryTruncationIsRefused) {
  for (size_t cut = 1; cut < 70; cut++)
    EXPECT_THAT(rule_of(prologue, 50, cut).kind,
                testing::AnyOf(MP_FRAME_MALFORMED, MP_FRAME_NO_TABLE));
}
