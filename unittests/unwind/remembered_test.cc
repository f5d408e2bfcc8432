#include "support.h"

#include <execinfo.h>

extern "C" {
#include "unwind/remembered.h"
}

namespace {
using Frames = std::vector<uint64_t>;

struct Remembered : testing::Test {
  mp_arena arena = {};
  std::unique_ptr<mp_walker> walker = std::make_unique<mp_walker>();
  mp_remembered remembered = {};
  std::set<Frames> stacks;
  std::mt19937 random{1};
  int searches = 0, answers = 0;

  Remembered() {
    mp_rule_cache_init(&walker->rules, &arena);
    mp_remembered_init(&remembered);
  }

  MP_NOINLINE void allocate() {
    mp_dead_end dead_end;
    void *answer = mp_remembered_search(&remembered, walker.get(), MP_CALLER(), &dead_end);
    mp_trace trace = mp_walk_noting_reads(walker.get(), MP_CALLER(), MP_DEPTH_LIMIT);
    const Frames *walked = &*stacks.emplace(trace.frames, trace.frames + trace.depth).first;
    searches++, answers += answer != nullptr;
    if (answer)
      ASSERT_EQ(answer, walked);
    else if (dead_end.worth_adding)
      mp_remembered_add(&remembered, &dead_end, walker.get(), const_cast<Frames *>(walked));

    void *addresses[MP_DEPTH_LIMIT];
    int count = backtrace(addresses, MP_DEPTH_LIMIT);
    ASSERT_EQ(trace.flags, 0u);
    ASSERT_GT(size_t(count), walked->size());
    for (size_t index = 1; index <= walked->size(); index++)
      ASSERT_EQ(uintptr_t(addresses[count - index]) - 1, (*walked)[walked->size() - index]);
  }

  // Different paths meet at the same stack pointer, since alloca makes up for the missing frames.
  MP_NOINLINE void descend(unsigned depth) {
    __asm__ volatile("" : : "r"(alloca(16 + random() % 3 * 64)) : "memory");
    if (!depth)
      allocate();
    else if (random() % 8)
      descend(depth - 1), __extension__({ __asm__ volatile("# one" ::: "memory"); });
    else
      descend(depth / 2), __extension__({ __asm__ volatile("# other" ::: "memory"); });
    __asm__ volatile("" ::: "memory");
  }
};
} // namespace

TEST_F(Remembered, AnswersOnlyWhatAWalkWould) {
  for (int round = 0; round < 30000 && !HasFailure(); round++) {
    descend(random() % 7);
    if (round == 20000)
      mp_remembered_clear(&remembered);
  }
  EXPECT_GT(stacks.size(), 30u);
  EXPECT_GT(answers, searches / 10);
}
