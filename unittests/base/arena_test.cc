#include "support.h"

extern "C" {
#include "base/arena.h"
#include "os/mapping.h"
}

TEST(Arena, PiecesAreZeroedAlignedAndApart) {
  std::mt19937 random(1);
  mp_arena arena = {};
  char *piece = nullptr;
  for (int count = 0; count < 400; count++) {
    size_t size = 1 + random() % (count % 50 ? 3000 : 400000), alignment = size_t(1)
                                                                           << random() % 7;
    piece = static_cast<char *>(mp_arena_take(&arena, size, alignment));
    ASSERT_EQ(uintptr_t(piece) % alignment, 0u);
    ASSERT_EQ(size_t(std::count(piece, piece + size, 0)), size);
    memset(piece, 1, size);
  }
  EXPECT_TRUE(mp_is_readable(uintptr_t(piece)));
  mp_arena_drop(&arena);
  EXPECT_FALSE(mp_is_readable(uintptr_t(piece)));
}

TEST(Arena, SaysWhenOutOfMemory) {
  mp_arena arena = {};
  EXPECT_EQ(mp_arena_take(&arena, size_t(1) << 50, 1), nullptr);
}
