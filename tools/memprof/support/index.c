#include "support/index.h"

#include "support/large_memory.h"

#include <string.h>

void index_reserve(struct index *index, size_t count) {
  const size_t old_size = index->places ? index->mask + 1 : 0,
               size = (size_t)1 << g_bit_storage(MAX(2 * count + 1, 63));
  if (size <= old_size)
    return;
  struct index_place *places =
      with_huge_pages(g_new0(struct index_place, size), size * sizeof *places);
  for (size_t old = 0; old < old_size; old++) {
    size_t at = index->places[old].hash;
    if (!index->places[old].number)
      continue;
    while (places[at & (size - 1)].number)
      at++;
    places[at & (size - 1)] = index->places[old];
  }
  g_free(index->places);
  index->places = places;
  index->mask = size - 1;
}

uint32_t index_find_or_add(struct index *index, uint64_t hash, index_matcher *matches,
                           const void *wanted) {
  if (2 * index->count >= index->mask)
    index_reserve(index, index->count + 1);
  for (size_t at = (uint32_t)hash;; at++) {
    struct index_place *place = &index->places[at & index->mask];
    if (!place->number)
      *place = (struct index_place){(uint32_t)hash, (uint32_t)++index->count};
    else if (place->hash != (uint32_t)hash || !matches(wanted, place->number - 1))
      continue;
    return place->number - 1;
  }
}

struct key_query {
  GArray *array;
  const void *key;
  size_t size;
};

static bool has_key(const void *wanted, uint32_t number) {
  const struct key_query *query = wanted;
  const size_t offset = (size_t)number * g_array_get_element_size(query->array);
  return !memcmp(query->array->data + offset, query->key, query->size);
}

uint32_t index_intern(struct index *index, GArray *array, const void *entry, size_t key_size) {
  uint64_t hash = 1;
  for (uint32_t at = 0, word; at < key_size; at += sizeof word) {
    memcpy(&word, (const char *)entry + at, sizeof word);
    hash = hash_add(hash, word);
  }
  const uint32_t number =
      index_find_or_add(index, hash, has_key, &(struct key_query){array, entry, key_size});
  if (number == array->len)
    g_array_append_vals(array, entry, 1);
  return number;
}

void index_clear(struct index *index) {
  g_free(index->places);
  *index = (struct index){0};
}
