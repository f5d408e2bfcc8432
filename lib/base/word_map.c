#include "base/word_map.h"

struct mp_word_entry {
  uint64_t key, value;
  struct mp_word_entry *children[2];
};

// Returns the key's entry. If there is none, links and returns `added`, which may be NULL.
static struct mp_word_entry *descend(struct mp_word_map *map, uint64_t key,
                                     struct mp_word_entry *added) {
  uint64_t hash = key * MP_HASH_MULTIPLIER;
  struct mp_word_entry **link = &map->roots[hash >> (64 - MP_WORD_MAP_ROOT_BITS)];
  for (uint64_t turns = hash << MP_WORD_MAP_ROOT_BITS;; turns <<= 1) {
    struct mp_word_entry *entry = MP_ACQUIRE(*link);
    if (!entry && (!added || MP_COMPARE_EXCHANGE(*link, entry, added)))
      return added;
    if (entry->key == key)
      return entry;
    link = &entry->children[turns >> 63];
  }
}

uint64_t *mp_word_map_find(struct mp_word_map *map, uint64_t key) {
  struct mp_word_entry *entry = descend(map, key, NULL);
  return entry ? &entry->value : NULL;
}

uint64_t *mp_word_map_add(struct mp_word_map *map, uint64_t key, uint64_t value,
                          struct mp_arena *arena) {
  uint64_t *place = mp_word_map_find(map, key);
  struct mp_word_entry *added =
      place ? NULL : mp_arena_take(arena, sizeof *added, _Alignof(struct mp_word_entry));
  if (!added)
    return place;
  added->key = key;
  added->value = value;
  return &descend(map, key, added)->value;
}
