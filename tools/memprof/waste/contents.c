#include "waste/contents.h"

#include <float.h>
#include <string.h>

enum {
  READ_AHEAD = 256 * 1024,
  MOST_TEXTS = 16,        // Arrays of char in one type. Further ones are compared whole.
  MOST_MEMBERS = 1 << 14, // Nested members of one type. The rest are compared whole.
  MASK_LIMIT = 64 << 20,  // Bytes in all masks. Further types are compared whole.
  X87_SIZE = 10,          // The bytes that an 80-bit long double uses.
};

// Which bytes of a type have a meaning.
struct mask {
  size_t members_left, text_count;
  struct mp_range texts[MOST_TEXTS]; // The arrays of char.
  bool is_whole;                     // Every bit has a meaning.
  uint8_t bits[];
};

struct content_reader *content_reader_new(const struct process_image *image,
                                          struct spill_space *space) {
  struct content_reader *self = g_new0(struct content_reader, 1);
  self->key = (uint64_t)g_random_int() << 32 | g_random_int();
  self->masks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  if (memory_open(&self->memory, image, space) != MEMPROF_MARKING_DONE)
    g_clear_pointer(&self, content_reader_free);
  return self;
}

void content_reader_free(struct content_reader *self) {
  memory_close(&self->memory);
  g_hash_table_unref(self->masks);
  g_free(self);
}

// Marks the bits of a member of this type at `offset`. In a union, an array of char may be the
// inactive member, so its end counts too.
static void mark(struct mask *mask, const struct type *type, uint64_t offset, bool is_in_union) {
  const bool has_fields = (type->kind == TYPE_STRUCT || type->kind == TYPE_UNION) &&
                          !type->is_opaque && !type->has_virtual_base &&
                          (type->field_count || type->size == 1),
             has_structs = type->kind == TYPE_ARRAY && type->element->kind >= TYPE_ARRAY;
  const uint64_t parts = has_fields ? type->field_count : has_structs ? type->count : 0;
  if ((!has_fields && !has_structs) || parts > mask->members_left) {
    const bool is_x87 = LDBL_MANT_DIG == 64 && g_str_equal(type->name, "long double");
    memset(mask->bits + offset, UINT8_MAX, is_x87 ? MIN(type->size, X87_SIZE) : type->size);
    if (type->kind == TYPE_ARRAY && g_str_equal(type->element->name, "char") && type->size > 1 &&
        !is_in_union && mask->text_count < MOST_TEXTS)
      mask->texts[mask->text_count++] = (struct mp_range){offset, type->size};
    return;
  }
  mask->members_left -= parts;
  for (uint64_t index = 0; has_structs && index < parts; index++)
    mark(mask, type->element, offset + index * type->element->size, is_in_union);
  FOR_EACH_FIELD(field, type) {
    for (unsigned bit = field->first_bit; bit < field->first_bit + field->bit_size; bit++)
      if (field->offset + bit / CHAR_BIT < type->size)
        mask->bits[offset + field->offset + bit / CHAR_BIT] |= 1 << bit % CHAR_BIT;
    if (!field->bit_size && field->type->size <= mp_excess(type->size, field->offset))
      mark(mask, field->type, offset + field->offset, is_in_union || type->kind == TYPE_UNION);
  }
}

// Returns NULL if the type is compared whole.
static const struct mask *mask_of(struct content_reader *self, const struct type *type) {
  if (!type || type->size <= 1 || type->size > LARGEST_PIECE)
    return NULL;
  if (type == self->last_type)
    return self->last_mask;
  struct mask *mask = g_hash_table_lookup(self->masks, type);
  if (mask || self->mask_bytes > MASK_LIMIT)
    return self->last_type = type, self->last_mask = mask;
  mask = g_malloc0(sizeof *mask + type->size);
  self->mask_bytes += sizeof *mask + type->size + MOST_MEMBERS; // That bounds the time as well.
  mask->members_left = MOST_MEMBERS;
  mark(mask, type, 0, false);
  self->mask_bytes -= mask->members_left;
  mask->is_whole = true;
  for (size_t index = 0; index < type->size; index++)
    mask->is_whole &= mask->bits[index] == UINT8_MAX;
  g_hash_table_insert(self->masks, (void *)type, mask);
  return mask;
}

// Clears the meaningless bytes of one object. An array that begins with a zero may be binary data.
static void apply_mask(const struct mask *mask, uint8_t *object, size_t size) {
  for (size_t index = 0; !mask->is_whole && index < size; index++)
    object[index] &= mask->bits[index];
  for (const struct mp_range *text = mask->texts; text < mask->texts + mask->text_count; text++) {
    const size_t length = text_length(object + text->start, text->size);
    if (length && length != SIZE_MAX)
      memset(object + text->start + length, 0, text->size - length);
  }
}

const uint8_t *read_contents_of(struct content_reader *self, struct mp_range range,
                                const struct type *type) {
  size_t size = 0;
  for (struct mp_range rest = range; size < range.size;) {
    const struct memory_view view = memory_take_view(&self->memory, &rest, rest.start + READ_AHEAD);
    if (!view.range.size || view.range.start != range.start + size || range.size > LARGEST_PIECE)
      return NULL;
    memcpy(self->buffer + size, view.bytes, view.range.size);
    size += view.range.size;
  }
  const struct mask *mask = mask_of(self, type);
  if (mask && (!mask->is_whole || mask->text_count))
    for (size_t at = 0; at + type->size <= size; at += type->size)
      apply_mask(mask, self->buffer + at, type->size);
  return self->buffer;
}

// Folds a 128-bit product, which mixes every bit of both factors into the result.
static uint64_t mix(uint64_t hash, uint64_t word) {
  const unsigned __int128 product = (unsigned __int128)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
  return ((uint64_t)product ^ (uint64_t)(product >> 64)) + hash;
}

uint64_t hash_bytes(uint64_t hash, const uint8_t *bytes, size_t size) {
  uint64_t word;
  hash = mix(hash, size);
  for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
    memcpy(&word, bytes, sizeof word);
    hash = mix(hash, word);
  }
  for (word = 0; size--;)
    word = word << CHAR_BIT | bytes[size];
  return mix(hash, word);
}

bool is_all_zeros(const uint8_t *bytes, size_t size) {
  return !size || (!*bytes && !memcmp(bytes, bytes + 1, size - 1));
}

size_t text_length(const uint8_t *bytes, size_t size) {
  const uint64_t ones = UINT64_MAX / UINT8_MAX;
  size_t length = 0;
  // Skips whole words without a byte below the space, by the borrow that such a byte causes.
  for (uint64_t word; length + sizeof word <= size; length += sizeof word) {
    memcpy(&word, bytes + length, sizeof word);
    if ((word - ones * ' ') & ~word & ones << (CHAR_BIT - 1))
      break;
  }
  while (length < size && (bytes[length] >= ' ' || g_ascii_isspace(bytes[length])))
    length++;
  return length < size && !bytes[length] ? length : SIZE_MAX;
}
