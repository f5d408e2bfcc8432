#include "support.h"

extern "C" {
#include "blocks/size_classes.h"
}

TEST(SizeClasses, EverySizeFitsSnuglyAndKeepsItsAlignment) {
  for (unsigned step_bits : {4, 6}) {
    for (size_t size = 1; size <= MP_SLAB_BLOCK_MAX; size++) {
      size_t size_class = mp_size_class_of(size, step_bits),
             room = mp_size_of_class(size_class, step_bits);
      ASSERT_LT(size_class, size_t(MP_SIZE_CLASSES));
      ASSERT_GE(room, size);
      ASSERT_LT(room - size, std::max(size_t(1) << step_bits, size / 8));
      ASSERT_EQ(room % std::max(size_t(1) << step_bits, size & -size), 0u);
    }
  }
}
