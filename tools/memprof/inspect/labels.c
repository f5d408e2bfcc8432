#include "inspect/labels.h"

#include <string.h>

enum { LABEL_LIMIT = 1 << 18, KEPT_SIZE_BITS = 5, RECENT_BITS = 12 };

struct labeller {
  GArray *labels;
  GHashTable *by_key;                // A label's index plus 1.
  uint32_t recent[1 << RECENT_BITS]; // A direct-mapped cache of `by_key`.
};

static guint hash_key(const void *pointer) {
  const struct label_key *key = pointer;
  const uint64_t names = (uintptr_t)key->type + 3 * (uintptr_t)key->field;
  return (guint)(mp_hash_word(mp_hash_word(0, names), key->size + (key->entry << 32)) >> 32);
}

static gboolean are_keys_equal(const void *first, const void *second) {
  return !memcmp(first, second, sizeof(struct label_key));
}

struct labeller *labeller_new(GArray *labels) {
  struct labeller *self = g_new0(struct labeller, 1);
  self->labels = labels;
  self->by_key = g_hash_table_new_full(hash_key, are_keys_equal, g_free, NULL);
  return self;
}

void labeller_free(struct labeller *self) {
  g_hash_table_unref(self->by_key);
  g_free(self);
}

static struct block_label *label_at(const struct labeller *self, uint32_t number) {
  return &g_array_index(self->labels, struct block_label, number - 1);
}

// Returns the label's index plus 1, or 0 if there is none.
static uint32_t find_label(struct labeller *self, const struct label_key *key) {
  uint32_t *recent = &self->recent[hash_key(key) >> (32 - RECENT_BITS)];
  if (!*recent || !are_keys_equal(&label_at(self, *recent)->key, key))
    *recent = GPOINTER_TO_UINT(g_hash_table_lookup(self->by_key, key));
  return *recent;
}

uint32_t labeller_add(struct labeller *self, struct label_key block) {
  const uint64_t size = block.size;
  struct label_key key = block.entry ? (struct label_key){.entry = block.entry} : block;
  uint32_t number = find_label(self, &key);
  if (!number && !key.entry && self->labels->len >= LABEL_LIMIT) {
    key = (struct label_key){
        key.type, .size = mp_round_down(
                      size, UINT64_C(1) << mp_excess(mp_log2(size | 1) + 1, KEPT_SIZE_BITS))};
    if (self->labels->len >= 2 * LABEL_LIMIT && !find_label(self, &key))
      block.type = key.type = NULL;
    number = find_label(self, &key);
  }
  if (!number) {
    number =
        g_array_append_vals(self->labels, &(struct block_label){key, .min_size = size}, 1)->len;
    g_hash_table_insert(self->by_key, g_memdup2(&key, sizeof key), GUINT_TO_POINTER(number));
  }
  struct block_label *label = label_at(self, number);
  label->min_size = MIN(label->min_size, size);
  label->max_size = MAX(label->max_size, size);
  label->bytes += size;
  type_tally_add(&label->types, block.type);
  return number;
}
