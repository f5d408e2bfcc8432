#include "waste/duplicates.h"

#include "support/index.h"

enum {
  FIRST_PLACES = 1024,
  // In a reused buffer of char, a text this long is taken to be all that the buffer holds. Binary
  // data seldom begins with so many printable characters.
  CONVINCING_TEXT = 8,
};

// A slot of the open-addressing table. Its hash is 0 while it is empty.
struct place {
  uint64_t hash;
  const char *group; // Of the first block with that hash.
};

static struct place *find_place(const struct spill_array *places, uint64_t hash) {
  struct place *all = places->items;
  size_t index = (hash >> 1) & (places->count - 1);
  while (all[index].hash && all[index].hash != hash)
    index = (index + 1) & (places->count - 1);
  return &all[index];
}

// Keeps the table at most three quarters full. Returns false if there is no room.
static bool make_room(struct duplicates *self) {
  if (self->count + 2 < self->places.count / 4 * 3)
    return true;
  struct spill_array larger = {.space = self->places.space};
  const struct place *old = self->places.items;
  if (larger.space->has_failed ||
      !spill_add(&larger, MAX(2 * self->places.count, FIRST_PLACES), sizeof *old))
    return false;
  for (size_t index = 0; index < self->places.count; index++)
    if (old[index].hash)
      *find_place(&larger, old[index].hash) = old[index];
  spill_drop(&self->places);
  self->places = larger;
  return true;
}

// Adds the hash, and returns NULL. If it is known already, returns its place.
static const struct place *add(struct duplicates *self, uint64_t hash, const char *group) {
  struct place *place = find_place(&self->places, hash | 1);
  if (place->hash)
    return place;
  *place = (struct place){hash | 1, group};
  self->count++;
  return NULL;
}

// Returns the length of the C string that is all of the block's meaning, or 0 if there is none.
static size_t length_as_string(struct content_reader *reader, const struct examined_block *block) {
  const struct type *element = block->typed.element;
  const uint8_t *bytes =
      (element && element->kind != TYPE_CHARACTER) || block->size > LARGEST_PIECE
          ? NULL
          : read_contents_of(reader, (struct mp_range){block->address, block->size}, NULL);
  const size_t length = bytes ? text_length(bytes, block->size) : SIZE_MAX;
  if (length == SIZE_MAX)
    return 0;
  const bool is_char = element && g_str_equal(element->name, "char");
  // Without a type, a short text may as well be a small number before other fields.
  const bool is_rest_slack = !block->is_size_exact && (is_char || length >= CONVINCING_TEXT) &&
                             could_be_size(block, length + 1);
  const bool is_rest_stale = is_char && !block->was_cleared && length >= CONVINCING_TEXT;
  return is_rest_slack || is_rest_stale ||
                 ((is_char || length + 1 == block->size) &&
                  is_all_zeros(bytes + length, block->size - length))
             ? length
             : 0;
}

// Returns the hash of the block's meaning, or 0 if it cannot be a duplicate.
static uint64_t hash_of_block(struct content_reader *reader, const struct examined_block *block) {
  const struct found_container *container = block->container;
  const struct type *element = block->typed.element;
  const bool is_string = container && container->kind == FOUND_STRING;
  if (container ? container->kind > FOUND_VECTOR
                : block->typed.type && block->typed.type->form > MEMPROF_FORM_ARRAY)
    return 0;
  const size_t length = container ? 0 : length_as_string(reader, block);
  const bool is_text = is_string || length;
  // Bytes and numbers may look like pointers, but only a type can say that they are none.
  if (!is_text &&
      (element && element->kind != TYPE_CHARACTER ? !element->is_pointer_free : block->has_edges))
    return 0;
  const uint64_t used = container ? container->size * container->element_size : length,
                 size = container || length ? MIN(used, block->size) : block->size;
  const struct type *masked =
      is_text || (!container && !is_array(block) && element && size / 2 >= element->size)
          ? NULL // An object with much data after it is compared whole.
          : element;
  const uint64_t step = masked && masked->size && masked->size <= LARGEST_PIECE
                            ? LARGEST_PIECE / masked->size * masked->size
                            : LARGEST_PIECE;
  // Texts may equal each other however they are stored. Other blocks must have one type.
  uint64_t hash = reader->key + (is_text ? 1 : (uintptr_t)block->typed.type);
  bool is_zeros = true;
  for (uint64_t at = 0; at < size; at += step) {
    const struct mp_range piece = {block->address + at, MIN(step, size - at)};
    const uint8_t *bytes = length ? reader->buffer : read_contents_of(reader, piece, masked);
    if (!bytes)
      return 0;
    is_zeros = is_zeros && is_all_zeros(bytes, piece.size);
    hash = hash_bytes(hash, bytes, piece.size);
  }
  // A container has written each of its elements.
  return size && (!is_zeros || container) ? hash | 1 : 0;
}

enum copy_kind duplicates_add(struct duplicates *self, struct content_reader *reader,
                              const struct examined_block *block, const char *group,
                              const char **other) {
  const uint64_t hash = hash_of_block(reader, block);
  if (!hash || !make_room(self))
    return NOT_COMPARED;
  const struct place *first = add(self, hash, group);
  if (!first)
    return FIRST_COPY;
  *other = first->group;
  return first->group == group || add(self, hash_add(hash + 1, (uintptr_t)group), group)
             ? COPY_IN_GROUP
             : COPY_OF_OTHER_GROUP;
}
