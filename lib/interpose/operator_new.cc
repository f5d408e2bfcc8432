// operator new and operator delete, for programs that link the archives.
//
// Four base forms reach the heap. The other sixteen call them by name, as the standard says, so a
// program that replaces a base form gets all that derive from it.

#include "interpose/for_new.h"

#include <new>

using std::align_val_t;
using std::nothrow_t;

// Returns if trying again may help.
MP_UNRECORDED MP_NOINLINE static void handle_failure() {
  std::new_handler handler = std::get_new_handler();
  if (!handler)
    throw std::bad_alloc();
  handler();
}

MP_INTERPOSER void *operator new(size_t size) {
  void *block;
  while (MP_UNLIKELY(!(block = __memprof_new(size, MP_CALLER()))))
    handle_failure();
  return block;
}

MP_INTERPOSER void *operator new(size_t size, align_val_t alignment) {
  void *block;
  while (MP_UNLIKELY(!(block = __memprof_new_aligned(size, size_t(alignment), MP_CALLER()))))
    handle_failure();
  return block;
}

MP_INTERPOSER void operator delete(void *block) noexcept { __memprof_delete(block); }

MP_INTERPOSER void operator delete(void *block, align_val_t) noexcept { __memprof_delete(block); }

MP_INTERPOSER void *operator new[](size_t size) { return operator new(size); }

MP_INTERPOSER void *operator new[](size_t size, align_val_t alignment) {
  return operator new(size, alignment);
}

MP_INTERPOSER void operator delete[](void *block) noexcept { operator delete(block); }

MP_INTERPOSER void operator delete[](void *block, align_val_t alignment) noexcept {
  operator delete(block, alignment);
}

#define OR_NULL(allocation)                                                                        \
  try {                                                                                            \
    return allocation;                                                                             \
  } catch (...) {                                                                                  \
    return nullptr;                                                                                \
  }

#define DEFINE_DERIVED_FORMS(NEW, DELETE)                                                          \
  MP_INTERPOSER void *operator NEW(size_t size, const nothrow_t &) noexcept {                      \
    OR_NULL(operator NEW(size));                                                                   \
  }                                                                                                \
  MP_INTERPOSER void *operator NEW(size_t size, align_val_t alignment,                             \
                                   const nothrow_t &) noexcept {                                   \
    OR_NULL(operator NEW(size, alignment));                                                        \
  }                                                                                                \
  MP_INTERPOSER void operator DELETE(void *block, size_t) noexcept { operator DELETE(block); }     \
  MP_INTERPOSER void operator DELETE(void *block, const nothrow_t &) noexcept {                    \
    operator DELETE(block);                                                                        \
  }                                                                                                \
  MP_INTERPOSER void operator DELETE(void *block, size_t, align_val_t alignment) noexcept {        \
    operator DELETE(block, alignment);                                                             \
  }                                                                                                \
  MP_INTERPOSER void operator DELETE(void *block, align_val_t alignment,                           \
                                     const nothrow_t &) noexcept {                                 \
    operator DELETE(block, alignment);                                                             \
  }

DEFINE_DERIVED_FORMS(new, delete)
DEFINE_DERIVED_FORMS(new[], delete[])
