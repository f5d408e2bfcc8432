#include "support.h"

extern "C" {
#include "unwind/frame_rule.h"
}

using namespace std::string_literals;

// An instruction or an operand that names a register.
static std::string with(int number, int opcode = 0) { return {char(opcode + number)}; }
enum { BP = MP_REGISTER_BP, SP = MP_REGISTER_SP, RETURN = MP_REGISTER_RETURN };
enum { OFFSET = 0x80, RESTORE = 0xc0, BASED_ON = 0x70 };

// The rule at `offset` in a function of 100 bytes with these instructions.
static mp_frame_rule rule_of(const std::string &instructions, uintptr_t offset, size_t cut = 0) {
  auto word = [](size_t value) { return std::string(reinterpret_cast<char *>(&value), 4); };
  auto entry = [&](const std::string &body) { return word(body.size()) + body; };
  // At entry the CFA is sp + 8, with the return address below it.
  std::string common = entry(word(0) + "\x01zR\0\x01\x78"s + with(RETURN) + "\x01\x1b\x0c" +
                             with(SP) + "\x08" + with(RETURN, OFFSET) + "\x01");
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
  EXPECT_THAT((std::vector<int>{int((rule).kind), (rule).cfa_offset, (rule).bp_words}),            \
              testing::ElementsAre(__VA_ARGS__))

const std::string prologue = "\x41\x0e\x10" + with(BP, OFFSET) + "\x02\x43\x0d" + with(BP);

TEST(EhFrame, FollowsAPrologue) {
  EXPECT_RULE(rule_of(prologue, 0), MP_FRAME_FROM_SP, 8, MP_BP_UNCHANGED);
  EXPECT_RULE(rule_of(prologue, 3), MP_FRAME_FROM_SP, 16, -2);
  EXPECT_RULE(rule_of(prologue, 99), MP_FRAME_LINKED, 16, -2);
  EXPECT_EQ(rule_of(prologue, 100).kind, MP_FRAME_NO_TABLE);
  EXPECT_EQ(rule_of(prologue, -1).kind, MP_FRAME_NO_TABLE);
}

TEST(EhFrame, RestoresAfterAnEpilogue) {
  std::string instructions =
      prologue + "\x44\x0a\x0c" + with(SP) + "\x08" + with(BP, RESTORE) + "\x41\x0b";
  EXPECT_RULE(rule_of(instructions, 8), MP_FRAME_FROM_SP, 8, MP_BP_UNCHANGED);
  EXPECT_RULE(rule_of(instructions, 9), MP_FRAME_LINKED, 16, -2);
}

TEST(EhFrame, ASignedReturnAddressMayLieAnywhere) {
  const mp_frame_rule rule = rule_of("\x2d\x0e\x40" + with(RETURN, OFFSET) + "\x07", 0);
  EXPECT_RULE(rule, MP_FRAME_FROM_SP, 64, MP_BP_UNCHANGED);
  EXPECT_EQ(rule.return_words, -7);
}

TEST(EhFrame, OtherKinds) {
  const std::string from_bp = with(BP, BASED_ON);
  EXPECT_RULE(
      rule_of("\x10" + with(BP) + "\x02" + from_bp + "\x00\x0f\x03"s + from_bp + "\x58\x06", 0),
      MP_FRAME_REALIGNED, -40, 0);
  EXPECT_RULE(rule_of("\x07" + with(BP), 0), MP_FRAME_FROM_SP, 8, MP_BP_LOST);
  EXPECT_EQ(rule_of("\x07" + with(RETURN), 0).kind, MP_FRAME_OUTERMOST);
  for (const std::string &unusual :
       {"\x0d\x03"s, "\x09" + with(BP) + "\x03", "\x0e\x80\x80\x80\x08"s,
        "\x0f\x02" + with(SP, BASED_ON) + "\x08", "\x09" + with(RETURN) + "\x05"})
    EXPECT_EQ(rule_of(unusual, 0).kind, MP_FRAME_UNUSUAL);
  for (const char *malformed : {"\x0b", "\x3f", "\x0e\xff"})
    EXPECT_EQ(rule_of(malformed, 0).kind, MP_FRAME_MALFORMED);
}

TEST(EhFrame, EveryTruncationIsRefused) {
  for (size_t cut = 1; cut < 70; cut++)
    EXPECT_THAT(int(rule_of(prologue, 50, cut).kind),
                testing::AnyOf(MP_FRAME_MALFORMED, MP_FRAME_NO_TABLE));
}
