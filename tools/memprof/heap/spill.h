// Growable arrays that spill to disk. A small array is ordinary memory. A large one is a mapping of
// an unlinked file, whose pages the kernel can write out, so it cannot get a process killed.
//
// Invariant: new items are zeros, and growing may move the items. A file's space is allocated
//            before it is mapped, so a full disk is an error and never a SIGBUS. All arrays of one
//            `spill_space` together take at most three quarters of the memory that was left.
// Ownership: one thread. An array is empty if it is all zeros but for `space`.
#pragma once

#include "base/compiler.h"

// What the arrays of one scan share. It starts as zeros, but for `folders` and `bounds_files`.
struct spill_space {
  const char *const *folders; // Where files may be made, in order of preference. Ends with NULL.
  size_t in_memory;           // The bytes of all arrays that are not in files.
  size_t in_files;            // And of those that are.
  size_t allowance;           // The limit for `in_memory`, plus 1. It is 0 until it is needed.
  bool bounds_files; // Fail rather than wait for the disk with files that outgrow the memory.
  bool has_failed;   // Some array could not grow.
};

// Returns a space for a later step, which can fail without making `earlier` fail. The files of
// `earlier` count towards its bound, and must not grow meanwhile.
static inline struct spill_space spill_space_after(const struct spill_space *earlier) {
  struct spill_space space = {earlier->folders,      0,    earlier->in_files, 0,
                              earlier->bounds_files, false};
  return space;
}

struct spill_array {
  struct spill_space *space;
  void *items;
  size_t count;
  size_t room; // The capacity in bytes.
  int file;    // The descriptor plus 1, or 0 if the array is in memory.
};

// Makes room for at least `size` bytes in all. Returns false if there is none.
bool spill_reserve(struct spill_array *array, size_t size);

// Returns the first of `count` new items of `size` bytes, or NULL if there is no room.
static inline void *spill_add(struct spill_array *array, size_t count, size_t size) {
  if (MP_UNLIKELY((array->count + count) * size > array->room) &&
      !spill_reserve(array, (array->count + count) * size))
    return NULL;
  array->count += count;
  return (char *)array->items + (array->count - count) * size;
}

#define SPILL_APPEND(array, type, ...)                                                             \
  do {                                                                                             \
    __typeof__(type) *place_ = (__typeof__(type) *)spill_add(array, 1, sizeof(type));              \
    if (place_)                                                                                    \
      *place_ = (type){__VA_ARGS__};                                                               \
  } while (0)

// For an array that will not be used for a while: takes the pages of its file out of our RSS. The
// items stay as they are.
void spill_release(const struct spill_array *array);

// Frees the array's memory, and leaves the array empty.
void spill_drop(struct spill_array *array);
