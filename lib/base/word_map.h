// A map from words to words that any thread or signal handler may use, with no lock.
//
// It is a forest of binary trees that branch on successive bits of the key's hash, so it never
// needs resizing.
//
// Invariant: an entry never moves or goes away. All zeros is empty.
// Ordering:  an entry is filled, then linked with a releasing exchange that readers acquire.
#pragma once

#include "base/arena.h"

enum { MP_WORD_MAP_ROOT_BITS = 10 };

struct mp_word_map {
  struct mp_word_entry *roots[1 << MP_WORD_MAP_ROOT_BITS];
};

// The place of the key's value, or NULL.
uint64_t *mp_word_map_find(struct mp_word_map *map, uint64_t key);

// The same, but a missing key is added with `value`. NULL when out of memory.
uint64_t *mp_word_map_add(struct mp_word_map *map, uint64_t key, uint64_t value,
                          struct mp_arena *arena);
