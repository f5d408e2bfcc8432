// The terms of allocator_functions.def.
#pragma once

enum mp_own_action {
  MP_OWN_ALLOCATE,
  MP_OWN_ALLOCATE_INTO, // As posix_memalign().
  MP_OWN_COPY_TEXT,
  MP_OWN_RESIZE,
  MP_OWN_STRETCH, // In place, and returns the usable size.
  MP_OWN_RELEASE,
  MP_OWN_MEASURE,
  MP_OWN_DESTROY_HEAP,
};

enum mp_own_trait {
  MP_OWN_ZEROED = 1 << 0,
  MP_OWN_SPECIAL = 1 << 1, // It asks for what only that allocator can give, such as a heap.
  MP_OWN_IN_PLACE = 1 << 2,
  MP_OWN_EMPTY_FREES = 1 << 3,
  MP_OWN_FAILURE_FREES = 1 << 4,
};
