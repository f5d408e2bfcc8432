#include "typing/headers.h"

#include "typing/fit.h"

enum { WORD = sizeof(uint64_t) };
enum { SMALLEST_STATED_SIZE = 16 }; // A smaller number equals its block's size too often by chance.
// These bound the time for one block.
enum { FIELDS_CHECKED = 32, WORDS_CHECKED = 64, ELEMENTS_CHECKED = 64 };

// Whether the block can be the struct and then `count` numbers.
static bool counts_rest(const struct typed_heap *heap, const struct type *type, uint32_t block,
                        uint64_t count) {
  for (uint64_t unit = 1; unit <= WORD; unit *= 2)
    if (fits_request(heap, block, type->size + count * unit))
      return true;
  return false;
}

// Whether a member of the block's first struct has the size of the block or of its rest, in bytes
// or in numbers of 2, 4 or 8 bytes. It does not count if the next element would have the same
// value.
static bool states_own_size(struct typed_heap *heap, const struct type *type, uint32_t block) {
  const uint64_t start = range_of(heap, block).start;
  for (uint32_t index = 0; index < MIN(type->field_count, FIELDS_CHECKED); index++) {
    const struct field *field = &type->fields[index];
    if (field->type->kind != TYPE_INTEGER || field->bit_size || field->type->size < 2)
      continue;
    const uint64_t at = start + field->offset,
                   value = read_number(&heap->reader, at, field->type->size);
    if (value >= SMALLEST_STATED_SIZE && value <= range_of(heap, block).size &&
        (fits_request(heap, block, value) || counts_rest(heap, type, block, value)) &&
        value != read_number(&heap->reader, at + type->size, field->type->size))
      return true;
  }
  return false;
}

bool begins_with_header(struct typed_heap *heap, const struct pointer_map *map, uint32_t block) {
  const struct mp_range range = range_of(heap, block);
  const struct type *type = map->type;
  if (type->kind != TYPE_STRUCT || !type->size || range.size / 2 < type->size)
    return false;
  heap->steps_left -= (int64_t)map->count;
  for (const struct slot *slot = map->slots; slot && slot < map->slots + map->count; slot++) {
    if (slot->kind != SLOT_POINTER)
      continue;
    const uint64_t offset = read_pointer(&heap->reader, range.start + slot->offset) - range.start;
    if (offset < type->size || offset > range.size)
      continue;
    const struct type *target = type_target(slot->type);
    if (!target || target->kind == TYPE_CHARACTER ||
        !type_has_at(type, offset % type->size, target))
      return true;
  }
  return states_own_size(heap, type, block);
}

bool is_no_array(struct typed_heap *heap, const struct pointer_map *map, uint32_t block) {
  const struct mp_range range = range_of(heap, block);
  const uint64_t size = map->type->kind == TYPE_STRUCT ? map->type->size : 0;
  for (uint64_t index = 1; size && index < MIN(range.size / size, ELEMENTS_CHECKED); index++)
    if (heap->steps_left > 0 && !is_plausible(heap, map, range.start + index * size))
      return true;
  return begins_with_header(heap, map, block);
}

bool has_only_first(struct typed_heap *heap, struct mp_range range, uint64_t size) {
  const uint64_t end = MIN(range.size, size + (uint64_t)WORDS_CHECKED * WORD + size);
  uint64_t at = end;
  heap->steps_left -= (int64_t)(end / WORD);
  while (at && !read_number(&heap->reader, range.start + mp_excess(at, WORD), MIN(at, WORD)))
    at = mp_excess(at, WORD);
  return at && at <= size;
}
