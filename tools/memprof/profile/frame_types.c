#include "profile/frame_types.h"

static bool are_multiples(struct block_sizes sizes, uint64_t size) {
  return size && !(sizes.min % size) && !(sizes.max % size) && !(sizes.total % size);
}

// Whether a pointer to this type may stand for any bytes, as char * does.
static bool is_byte(const struct type_layout *layout) {
  return layout->size == 1 && !layout->field_count;
}

// The offset of the type's flexible array member, or 0 if it has none.
static uint64_t flexible_offset(const struct type_layout *layout) {
  const struct layout_field *last =
      layout->field_count ? &layout->fields[layout->field_count - 1] : NULL;
  return last && last->flags & MEMPROF_FIELD_FLEXIBLE ? last->bit_offset / 8 : 0;
}

// The answers of several frames that are equally certain.
struct answers {
  const struct block_type *type; // NULL if they differ.
  bool is_any;
};

static void add_answer(struct answers *answers, const struct block_type *type) {
  *answers =
      (struct answers){answers->is_any ? block_types_agree(answers->type, type) : type, true};
}

// What a variable that points to `type` says of blocks that are not exactly that size. `flags` are
// those of all the frames.
static const struct block_type *larger_block(const struct block_type *type, uint32_t flags,
                                             struct block_sizes sizes) {
  const struct type_layout *element = type->element;
  if (!element || type->form > MEMPROF_FORM_ARRAY)
    return element ? NULL : type;
  if (flags & MEMPROF_FRAME_OFFSET)
    return NULL;
  if (flexible_offset(element))
    return sizes.min >= flexible_offset(element) ? type : NULL;
  return are_multiples(sizes, element->size) &&
                 !(element->field_count && flags & MEMPROF_FRAME_SINGLE)
             ? block_type_of(MEMPROF_FORM_ARRAY, element, 0)
             : NULL;
}

// What a standard allocator says. A linker may have folded the code for types of one size, but no
// further, so the sizes must fit here too.
static const struct block_type *allocated(const struct block_type *type, struct block_sizes sizes) {
  const uint64_t size = type->element ? type->element->size : 0;
  return type->form != MEMPROF_FORM_ARRAY || !size || are_multiples(sizes, size) ? type : NULL;
}

// A type of exactly the blocks' size is the most certain answer. It outranks a smaller one, such as
// the common header that a wrapper fills in.
const struct block_type *type_of_frames(const struct frame_type *frames, size_t count,
                                        struct block_sizes sizes) {
  uint32_t flags = 0;
  size_t used = 0;
  while (used < count && (!used || passes_block_on(frames[used - 1])))
    flags |= frames[used++].flags;
  if (flags & MEMPROF_FRAME_CONFLICT)
    return NULL;
  struct answers exact = {0}, larger = {0};
  bool is_kept = false; // If so, a caller may have got only the first part of the block.
  for (const struct frame_type *frame = frames; frame < frames + used; frame++) {
    const struct block_type *type = frame->type;
    if (type && frame->flags & MEMPROF_FRAME_ALLOCATOR)
      return is_kept ? NULL : allocated(type, sizes);
    if (type && type->form == MEMPROF_FORM_OBJECT && sizes.min == type->element->size &&
        sizes.max == sizes.min && sizes.min && !is_byte(type->element))
      add_answer(&exact, type);
    else if (type)
      add_answer(&larger, is_kept ? NULL : larger_block(type, flags, sizes));
    is_kept |= frame->flags & MEMPROF_FRAME_KEEPS;
  }
  return exact.is_any ? exact.type : larger.type;
}
