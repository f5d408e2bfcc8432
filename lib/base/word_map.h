// A lock-free map from 64-bit keys to 64-bit values, usable from any thread or signal handler.
//
// It is a hash trie: the top bits of a key's hash choose a binary tree, and the following bits
// choose the path in that tree. So it never needs resizing.
//
// Invariant: an entry is never moved or removed. A zero-initialised map is empty.
// Ordering:  an entry is filled, then published with a release exchange that readers acquire.
#pragma once

#include "base/arena.h"

enum { MP_WORD_MAP_ROOT_BITS = 10 };

struct mp_word_map {
  struct mp_word_entry *roots[1 << MP_WORD_MAP_ROOT_BITS];
};

// Returns the address of the key's value, or NULL if the key is absent.
uint64_t *mp_word_map_find(struct mp_word_map *map, uint64_t key);

// Returns the address of the key's value, first adding the key with `value` if it is absent.
// Returns NULL when out of memory.
uint64_t *mp_word_map_add(struct mp_word_map *map, uint64_t key, uint64_t value,
                          struct mp_arena *arena);
