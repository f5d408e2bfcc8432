#include "inspect/labels.h"

#include "image/cache.h"

enum { GROUP_LIMIT = 1 << 18, KEPT_SIZE_BITS = 5, RECENT_BITS = 12 };
// glibc hands out a larger chunk whole if the rest would be too small for another.
enum { SIZE_TOLERANCE = 16 };

// A group's key has a size, or a stack entry, in its low bits. Above them is a class or RECORDED.
enum { TYPE_SHIFT = 44, RECORDED = 1 << 16 };
#define LOW_BITS ((UINT64_C(1) << TYPE_SHIFT) - 1)

// The blocks with one provisional number.
struct group {
  uint64_t key;
  struct block_label sum;
};

struct labeller {
  struct type_finder *types;
  struct image_cache *cache;
  GArray *groups;
  GHashTable *by_key; // A group's index plus 1.
  uint32_t *final;
  uint32_t recent[1 << RECENT_BITS]; // A direct-mapped cache of `by_key`.
};

struct labeller *labeller_new(const struct stored_image *stored) {
  struct labeller *self = g_new0(struct labeller, 1);
  self->types = type_finder_new(stored);
  self->cache = image_cache_new(&stored->image);
  self->groups = g_array_new(FALSE, FALSE, sizeof(struct group));
  self->by_key = g_hash_table_new(NULL, NULL);
  return self;
}

void labeller_free(struct labeller *self) {
  type_finder_free(self->types);
  image_cache_free(self->cache);
  g_array_unref(self->groups);
  g_hash_table_unref(self->by_key);
  g_free(self->final);
  g_free(self);
}

static struct group *group_at(const struct labeller *self, size_t index) {
  return &g_array_index(self->groups, struct group, index);
}

// GLib would hash only the low half of a key, so the table is keyed by this bijection.
static uint64_t mixed(uint64_t key) {
  key *= UINT64_C(0x9e3779b97f4a7c15);
  return key ^ key >> 32;
}

// Returns the group's index plus 1, or 0 if there is none.
static uint32_t find_group(struct labeller *self, uint64_t key) {
  uint32_t *recent = &self->recent[mixed(key) >> (64 - RECENT_BITS)];
  if (!*recent || group_at(self, *recent - 1)->key != key)
    *recent = GPOINTER_TO_UINT(g_hash_table_lookup(self->by_key, (void *)mixed(key)));
  return *recent;
}

static void add_sums(struct block_label *sum, const struct block_label *added) {
  sum->min_size = sum->blocks ? MIN(sum->min_size, added->min_size) : added->min_size;
  sum->max_size = MAX(sum->max_size, added->max_size);
  sum->bytes += added->bytes;
  sum->blocks += added->blocks;
}

// Counts a block in the group with this key, which is made if need be. Returns the group's index.
static uint32_t count_in(struct labeller *self, uint64_t key, uint64_t size) {
  uint32_t number = find_group(self, key);
  if (!number) {
    g_array_append_vals(self->groups, &(struct group){.key = key}, 1);
    number = self->groups->len;
    g_hash_table_insert(self->by_key, (void *)mixed(key), GUINT_TO_POINTER(number));
  }
  add_sums(&group_at(self, number - 1)->sum,
           &(struct block_label){.bytes = size, .blocks = 1, .min_size = size, .max_size = size});
  return number - 1;
}

uint32_t labeller_add(struct labeller *self, uint64_t address, uint64_t size) {
  const uint64_t type = type_finder_find(self->types, cached_word(self->cache, address));
  uint64_t key = type << TYPE_SHIFT | size;
  if (self->groups->len >= GROUP_LIMIT && !find_group(self, key))
    key = mp_round_down(size, UINT64_C(1) << mp_excess(mp_log2(size | 1) + 1, KEPT_SIZE_BITS));
  return count_in(self, key, size);
}

uint32_t labeller_add_recorded(struct labeller *self, uint64_t address, uint64_t size,
                               uint32_t entry) {
  const uint32_t index = count_in(self, (uint64_t)RECORDED << TYPE_SHIFT | entry, size);
  struct block_label *sum = &group_at(self, index)->sum;
  const uint32_t type = type_finder_find(self->types, cached_word(self->cache, address));
  const char *name = type && size >= sizeof(void *) ? type_finder_name(self->types, type) : NULL;
  sum->type =
      (sum->blocks == 1 || sum->type == name) && sum->min_size == sum->max_size ? name : NULL;
  return index;
}

// Returns for each class its group with the most blocks. Of equals, that has the smaller size.
static GHashTable *find_usual_groups(const struct labeller *self) {
  GHashTable *usual = g_hash_table_new(NULL, NULL);
  for (size_t index = 0; index < self->groups->len; index++) {
    struct group *group = group_at(self, index);
    void *type = (void *)(group->key >> TYPE_SHIFT);
    const struct group *best = g_hash_table_lookup(usual, type);
    if (!best || group->sum.blocks > best->sum.blocks ||
        (group->sum.blocks == best->sum.blocks && group->key < best->key))
      g_hash_table_insert(usual, type, group);
  }
  return usual;
}

// The key of the label that a group's blocks get: its own, or that of its size alone.
static uint64_t final_key(const struct group *group, GHashTable *usual) {
  const uint64_t type = group->key >> TYPE_SHIFT;
  if (!type || type == RECORDED)
    return group->key;
  const struct group *best = g_hash_table_lookup(usual, (void *)type);
  return MAX(group->key, best->key) - MIN(group->key, best->key) <= SIZE_TOLERANCE
             ? group->key
             : group->key & LOW_BITS;
}

const uint32_t *labeller_finish(struct labeller *self, GArray *labels) {
  g_autoptr(GHashTable) usual = find_usual_groups(self), numbers = g_hash_table_new(NULL, NULL);
  self->final = g_new(uint32_t, self->groups->len + 1);
  for (size_t index = 0; index < self->groups->len; index++) {
    const struct group *group = group_at(self, index);
    const uint64_t key = final_key(group, usual);
    const uint32_t type = (uint32_t)(key >> TYPE_SHIFT);
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, (void *)mixed(key)));
    if (!number) {
      const struct block_label label = {
          .type = type && type != RECORDED ? type_finder_name(self->types, type) : group->sum.type,
          .entry = type == RECORDED ? (uint32_t)key : 0};
      number = g_array_append_val(labels, label)->len;
      g_hash_table_insert(numbers, (void *)mixed(key), GUINT_TO_POINTER(number));
    }
    add_sums(&g_array_index(labels, struct block_label, number - 1), &group->sum);
    self->final[index] = number;
  }
  return self->final;
}
