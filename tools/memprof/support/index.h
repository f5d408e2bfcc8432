// An open-addressing hash index over an array that the caller keeps. It finds entries by their
// contents, with 8 bytes a slot. GLib's table would need a stable address for each entry.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A zero-initialised index is empty.
struct index {
  struct index_place {
    uint32_t hash;
    uint32_t number; // The entry's, plus 1.
  } *places;
  size_t mask;
  size_t count;
};

typedef bool index_matcher(const void *wanted, uint32_t number);

// Returns the number of the matching entry. If there is none, it adds and returns the next number,
// and the caller must append that entry to its array.
uint32_t index_find_or_add(struct index *index, uint64_t hash, index_matcher *matches,
                           const void *wanted);

// Returns the number of the entry of `array` that has the same key as `entry`, appending a copy of
// `entry` if there is none. The key is an entry's first `key_size` bytes: a multiple of 4, with no
// padding among them.
uint32_t index_intern(struct index *index, GArray *array, const void *entry, size_t key_size);

// Makes room for `count` entries in all, so that adding them does not rehash.
void index_reserve(struct index *index, size_t count);
void index_clear(struct index *index);

static inline uint64_t hash_add(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
  return hash ^ hash >> 32;
}
