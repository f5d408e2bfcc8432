#include "typing/fit.h"

#include "typing/headers.h"
#include "typing/stack_types.h"

#include <string.h>

enum { WORD = sizeof(uint64_t) };
// How much of a block is examined. Memory of another type shows long before these end.
enum { ELEMENTS_CHECKED = 64, WORDS_CHECKED = 64, TEXT_CHECKED = 256 };
// Programs mark pointers with small numbers, such as 1 and -1.
enum { LARGEST_MARK = 4095 };
// glibc rounds a request up to a chunk, and adds the rest of a free chunk if that is too small for
// another. A chunk with its own mapping has whole pages, less its header.
enum { GLIBC_STEP = 2 * WORD, GLIBC_SMALLEST = 3 * WORD, MAPPED_HEADER = 2 * WORD };

// The smallest request for which the allocator usually gives this block. The other allocators have
// at least four size classes for each doubling.
static uint64_t least_request(const struct typed_heap *heap, uint32_t block) {
  const uint64_t size = range_of(heap, block).size;
  if (is_recorded(heap, block))
    return size;
  if (size <= (is_glibc_chunk(heap, block) ? GLIBC_SMALLEST : GLIBC_STEP))
    return 1;
  if (is_glibc_chunk(heap, block))
    return size - GLIBC_STEP + 1;
  if (!((size + MAPPED_HEADER) % MP_SMALLEST_PAGE_SIZE))
    return mp_excess(size, MP_LARGEST_PAGE_SIZE) + 1;
  return size - MAX(UINT64_C(1) << (mp_log2(size - 1) - 2), GLIBC_STEP) + 1;
}

static bool fits_usually(const struct typed_heap *heap, uint32_t block, uint64_t size) {
  return size <= range_of(heap, block).size && size >= least_request(heap, block);
}

bool fits_request(const struct typed_heap *heap, uint32_t block, uint64_t size) {
  const uint64_t room = range_of(heap, block).size;
  return fits_usually(heap, block, size) ||
         (is_glibc_chunk(heap, block) && size <= room &&
          MAX(size, GLIBC_SMALLEST) + GLIBC_STEP >= least_request(heap, block));
}

bool fits_node(const struct typed_heap *heap, uint32_t block, const struct container *container) {
  return fits_request(heap, block, container->node_size) ||
         (container->may_cache_hash &&
          fits_request(heap, block,
                       container->node_size + MAX(container->element->alignment, WORD)));
}

// Returns how many elements the block has at least, if it can be an array of them, and otherwise 0.
static uint64_t least_elements(const struct typed_heap *heap, uint32_t block, uint64_t size) {
  const uint64_t count = MAX((least_request(heap, block) + size - 1) / size, 1),
                 most = range_of(heap, block).size / size;
  return count <= most ? count : fits_request(heap, block, most * size) ? most : 0;
}

// Whether the word can be a pointer, even one to memory that has since been unmapped.
static bool is_address(const struct typed_heap *heap, uint64_t word) {
  return word > UINT32_MAX ? !(word >> 48) : !word || memory_region_at(heap->reader.memory, word);
}

// Below 4 GiB, where a program that is not position-independent has its heap, numbers look like
// addresses.
static bool is_pointer_to_block(const struct typed_heap *heap, uint64_t word) {
  return word > UINT32_MAX && block_at(heap, word) != NO_BLOCK;
}

bool is_plausible(struct typed_heap *heap, const struct pointer_map *map, uint64_t address) {
  heap->steps_left -= (int64_t)map->count + 1;
  for (const struct slot *slot = map->slots; slot && slot < map->slots + map->count; slot++) {
    const uint64_t word =
        slot->kind == SLOT_ARRAY ? 0 : read_pointer(&heap->reader, address + slot->offset);
    struct container_contents contents;
    if (slot->kind == SLOT_POINTER  ? word + LARGEST_MARK > 2 * LARGEST_MARK &&
                                          !is_address(heap, word) && word != mp_untagged(UINT64_MAX)
        : slot->kind == SLOT_NUMBER ? is_pointer_to_block(heap, word)
        : slot->kind == SLOT_VTABLE
            ? !vtables_may_have(heap->vtables, word)
            : slot->kind == SLOT_CONTAINER && !container_read(slot->container, &heap->reader,
                                                              address + slot->offset, &contents))
      return false;
  }
  return true;
}

const struct block_type *block_type_for(struct pointer_map *map, bool is_array) {
  return map->blocks[is_array] = map->blocks[is_array] ?: type_as_block(map->type, is_array);
}

static const struct answer no_answer = {.role.kind = ROLE_NONE};

static struct answer object_of(struct pointer_map *map) {
  return (struct answer){{map->type, .block = block_type_for(map, false), .kind = ROLE_OBJECT},
                         .extent = 1};
}

static struct answer array_of(struct pointer_map *map, uint64_t offset, uint64_t count) {
  return (struct answer){{map->type, .block = block_type_for(map, true), .offset = (uint32_t)offset,
                          .kind = ROLE_ARRAY},
                         .extent = (uint32_t)MIN(count, UINT32_MAX)};
}

// The number of characters at the start of the range that may be text, up to TEXT_CHECKED.
static uint64_t text_length(struct typed_heap *heap, struct mp_range range) {
  uint64_t length = 0;
  for (; length < MIN(range.size, TEXT_CHECKED); length++) {
    const uint8_t *letter = cached_bytes(heap->reader.cache, range.start + length);
    if (!letter || (*letter < ' ' && !g_ascii_isspace(*letter)))
      break;
  }
  return length;
}

// Whether the block can be numbers or characters. After the end of a text, or far into a buffer,
// there may be pointers from an earlier block, or objects that an arena has placed there.
static bool looks_pointer_free(struct typed_heap *heap, struct mp_range block, bool may_be_text) {
  enum { SMALLEST_BUFFER = 1024 };
  if (block.size >= WORD && is_pointer_to_block(heap, read_pointer(&heap->reader, block.start)))
    return false;
  if (may_be_text && (block.size >= SMALLEST_BUFFER ||
                      text_length(heap, (struct mp_range){block.start, MIN(block.size, 2)}) == 2))
    return true;
  for (uint64_t index = 1; index < MIN(block.size / WORD, WORDS_CHECKED); index++)
    if (is_pointer_to_block(heap, read_pointer(&heap->reader, block.start + index * WORD)))
      return false;
  return true;
}

// For a pointer to a number or a character.
static struct answer fit_scalars(struct typed_heap *heap, struct pointer_map *map, uint32_t block) {
  const struct mp_range range = range_of(heap, block);
  const bool is_character = map->type->kind == TYPE_CHARACTER;
  const uint64_t count = least_elements(heap, block, map->type->size);
  if (!count || !looks_pointer_free(heap, range, is_character))
    return no_answer;
  return range.size == map->type->size && !is_character ? object_of(map) : array_of(map, 0, count);
}

// For a pointer to a pointer. That may also be the `next` of a list's node, as its first member.
static struct answer fit_pointers(struct typed_heap *heap, struct pointer_map *map,
                                  uint32_t block) {
  const struct mp_range range = range_of(heap, block);
  const uint64_t count = least_elements(heap, block, WORD);
  const struct type *target = type_target(map->type);
  if (!count || (target && target->kind == TYPE_STRUCT && fits_request(heap, block, target->size) &&
                 type_begins_with(target, map->type)))
    return no_answer;
  for (uint64_t index = 0; index < MIN(count, 2); index++)
    if (!is_address(heap, read_pointer(&heap->reader, range.start + index * WORD)))
      return no_answer;
  return range.size == WORD ? object_of(map) : array_of(map, 0, range.size / WORD);
}

// Whether the block can be one such struct.
static bool fits_struct(const struct typed_heap *heap, uint32_t block, const struct type *type) {
  const uint64_t room = range_of(heap, block).size;
  return fits_request(heap, block, type->size) ||
         (type->has_flexible_array && room >= type->fields[type->field_count - 1].offset);
}

// Whether the struct is followed by data that it points to, or by a text that fills the block.
static bool has_trailing_data(struct typed_heap *heap, const struct pointer_map *map,
                              uint32_t block) {
  const struct mp_range range = range_of(heap, block),
                        tail = {range.start + map->type->size, range.size - map->type->size};
  for (const struct slot *slot = map->slots; slot && slot < map->slots + map->count; slot++) {
    if (slot->kind != SLOT_POINTER ||
        read_pointer(&heap->reader, range.start + slot->offset) != tail.start)
      continue;
    const struct type *target = type_target(slot->type);
    if (!target || !type_begins_with(map->type, target))
      return true;
  }
  const uint64_t length = text_length(heap, tail);
  return length == TEXT_CHECKED ||
         (length >= WORD && map->type->size + length + 1 >= least_request(heap, block) &&
          length < tail.size && !read_number(&heap->reader, tail.start + length, 1));
}

// Returns how many of the first elements are plausible, up to ELEMENTS_CHECKED.
static uint64_t count_plausible(struct typed_heap *heap, const struct pointer_map *map,
                                uint64_t start, uint64_t count) {
  uint64_t index = 0;
  while (index < MIN(count, ELEMENTS_CHECKED) &&
         is_plausible(heap, map, start + index * map->type->size))
    index++;
  return index;
}

// `new T[n]` stores n before the elements if T has a destructor.
static struct answer fit_counted_array(struct typed_heap *heap, struct pointer_map *map,
                                       uint32_t block, uint64_t offset) {
  const struct mp_range range = range_of(heap, block);
  const uint64_t size = map->type->size;
  if (offset != MAX(map->type->alignment, WORD))
    return no_answer;
  const uint64_t count = read_word(&heap->reader, range.start + offset - WORD);
  return count && count <= range.size / size && fits_request(heap, block, offset + count * size)
             ? array_of(map, offset, count)
             : no_answer;
}

// Whether the struct could be in the block only by glibc's rare rounding, and the block shows that
// it was not. A whole free chunk that glibc hands out still ends in its boundary tag, which is its
// size, unless calloc() has cleared the slack. memalign() rounds so too, and leaves no tag.
static bool lacks_boundary_tag(struct typed_heap *heap, uint32_t block, const struct type *type) {
  const struct mp_range range = range_of(heap, block);
  if (!is_glibc_chunk(heap, block) || type->has_flexible_array || type->alignment > GLIBC_STEP ||
      MAX(type->size, GLIBC_SMALLEST) + GLIBC_STEP > range.size)
    return false;
  bool is_cleared = true;
  for (uint64_t at = mp_round_up(type->size, WORD);
       at < MIN(range.size, type->size + 3 * GLIBC_STEP); at += WORD)
    is_cleared &= !read_word(&heap->reader, range.start + at);
  return !is_cleared && read_word(&heap->reader, mp_range_end(range) - WORD) != range.size + WORD;
}

// What the pointers of an object at `address` hold.
struct pointer_kinds {
  bool has_mark, has_block; // A small positive number, and the start of a block.
};

static struct pointer_kinds pointer_kinds_of(struct typed_heap *heap, const struct pointer_map *map,
                                             uint64_t address) {
  struct pointer_kinds kinds = {false, false};
  for (const struct slot *slot = map->slots; slot && slot < map->slots + map->count; slot++) {
    const uint64_t word =
        slot->kind == SLOT_POINTER ? read_pointer(&heap->reader, address + slot->offset) : 0;
    const uint32_t target = word > LARGEST_MARK ? block_at(heap, word) : NO_BLOCK;
    kinds.has_mark |= word && word <= LARGEST_MARK;
    kinds.has_block |= target != NO_BLOCK && range_of(heap, target).start == word;
  }
  return kinds;
}

// Whether the block may be a larger struct that only repeats the members of `head`. Unrelated
// structs do that too, so it never gives a type.
static bool may_be_extension(struct typed_heap *heap, const struct type *head, uint32_t block) {
  const GArray *all = extensions_of(heap->input.typer->embeddings, head);
  heap->steps_left -= all->len / 16;
  FOR_EACH_IN(all, embedding, each) {
    if (fits_struct(heap, block, each->outer) && !lacks_boundary_tag(heap, block, each->outer) &&
        is_plausible(heap, pointer_map_of(&heap->maps, each->outer), range_of(heap, block).start))
      return true;
  }
  return false;
}

// Counts the structs that fit the block and have this type at `offset`, and sets `found` to one.
// A struct whose pointer leads to a block wins if each of the others would have a mark in one.
static size_t count_outer_structs(struct typed_heap *heap, const struct type *inner, uint32_t block,
                                  uint64_t offset, struct answer *found) {
  const GArray *all = embeddings_of(heap->input.typer->embeddings, inner);
  const uint64_t start = range_of(heap, block).start;
  struct pointer_map *linked = NULL;
  size_t count = 0, unmarked = 0;
  if (!all || (!offset && may_be_extension(heap, inner, block)))
    return 2; // Any number of them may fit.
  heap->steps_left -= all->len / 16;
  FOR_EACH_IN(all, embedding, each) {
    if (each->offset > offset)
      break;
    if (each->offset < offset || !fits_struct(heap, block, each->outer) ||
        (each->outer->is_polymorphic && inner->is_polymorphic) ||
        lacks_boundary_tag(heap, block, each->outer))
      continue;
    struct pointer_map *map = pointer_map_of(&heap->maps, each->outer);
    if (!is_plausible(heap, map, start))
      continue;
    count++, *found = object_of(map);
    const struct pointer_kinds kinds = pointer_kinds_of(heap, map, start);
    unmarked += !kinds.has_mark;
    linked = kinds.has_block && !kinds.has_mark ? map : linked;
  }
  if (unmarked != 1 || !linked)
    return count;
  *found = object_of(linked);
  return 1;
}

// Whether `outer` explains the block better than an array of `inner`. A type without pointers is
// plausible as an array nearly anywhere. That reading gives way if the type is only ever the
// header of a family of structs, and a pointer of `outer` leads to a block.
static bool outweighs_array(struct typed_heap *heap, const struct type *outer,
                            const struct type *inner, uint32_t block) {
  enum { SMALLEST_FAMILY = 3 }; // One or two structs may begin with a point or a date by chance.
  const GArray *all = embeddings_of(heap->input.typer->embeddings, inner);
  return inner->is_pointer_free && all->len >= SMALLEST_FAMILY &&
         !g_array_index(all, struct embedding, all->len - 1).offset &&
         pointer_kinds_of(heap, pointer_map_of(&heap->maps, outer), range_of(heap, block).start)
             .has_block;
}

// For a pointer to a struct or a union. The block may be that, a struct around it, that with
// trailing data, or an array.
static struct answer fit_struct(struct typed_heap *heap, struct pointer_map *map, uint32_t block,
                                uint64_t offset, bool is_owner) {
  const struct mp_range range = range_of(heap, block);
  const struct type *type = map->type;
  const bool is_one = !offset && fits_struct(heap, block, type);
  if ((!is_one && type->size > range.size - offset) ||
      !is_plausible(heap, map, range.start + offset))
    return no_answer;
  if (is_one && (is_owner || range.size <= type->size))
    return map->exact_fits++, object_of(map);
  struct answer found = no_answer;
  const size_t outers = count_outer_structs(heap, type, block, offset, &found);
  const struct answer ambiguous =
      offset ? no_answer : (struct answer){{type, .kind = ROLE_OBJECT}, .extent = 1};
  map->exact_fits += is_one && (type->has_flexible_array || fits_usually(heap, block, type->size));
  if (is_one && outers && !lacks_boundary_tag(heap, block, type))
    return ambiguous;
  // The rare rounding counts only for a type that has also been seen with the usual one. Without
  // its signs, the block may be a short array or an unknown struct that begins with this one.
  if (is_one && !outers)
    return (map->exact_fits && (type->is_polymorphic || !lacks_boundary_tag(heap, block, type))) ||
                   (!type->is_polymorphic && has_trailing_data(heap, map, block))
               ? object_of(map)
               : ambiguous;
  if (offset && !outers)
    return fit_counted_array(heap, map, block, offset);
  const uint64_t count =
      offset % type->size || type->has_flexible_array ? 0 : least_elements(heap, block, type->size);
  const uint64_t plausible = count > 1 ? count_plausible(heap, map, range.start, count) : 0;
  if (outers)
    return outers > 1 || (count > 1 && plausible == MIN(count, ELEMENTS_CHECKED) &&
                          !outweighs_array(heap, found.role.type, type, block))
               ? ambiguous
               : found;
  if (!type->is_polymorphic && has_trailing_data(heap, map, block))
    return map->misfits++, object_of(map);
  if (plausible < 2 || map->has_trailing_data || begins_with_header(heap, map, block))
    return map->misfits++, no_answer;
  // Elements that are not initialised cannot be told from other data after a header.
  if (plausible < MIN(count, ELEMENTS_CHECKED) ||
      has_only_first(heap, (struct mp_range){range.start, count * type->size}, type->size))
    return no_answer;
  return map->arrays++, array_of(map, 0, count);
}

// For a block from std::make_shared. `expected` is what a shared_ptr to it points to, or NULL.
static struct answer fit_shared(struct typed_heap *heap, const struct dynamic_class *class,
                                const struct type *expected, uint32_t block) {
  const struct type *type = class->type;
  if (!type && expected && expected->size && expected->name == class->block->element->name)
    type = expected;
  if (!type)
    return (struct answer){{.block = class->block, .kind = ROLE_CLASS}, .extent = 0};
  const uint64_t offset = shared_object_offset(class->is_libcxx, type);
  if (!fits_request(heap, block, mp_round_up(offset + type->size, MAX(type->alignment, WORD))))
    return no_answer;
  const struct block_type *name = block_type_of(MEMPROF_FORM_SHARED, type_layout(type), offset);
  return (struct answer){{type, .block = name, .offset = (uint32_t)offset, .kind = ROLE_OBJECT},
                         .extent = is_shared_object_alive(class->is_libcxx, &heap->reader,
                                                          range_of(heap, block).start)};
}

// Whether a container or a unique_ptr in the object owns memory that has been freed. The object has
// then been destroyed.
static bool owns_freed_memory(struct typed_heap *heap, const struct pointer_map *map,
                              uint64_t address) {
  for (const struct slot *slot = map->slots; slot && slot < map->slots + map->count; slot++) {
    struct container_contents contents;
    if (slot->kind != SLOT_CONTAINER ||
        !container_read(slot->container, &heap->reader, address + slot->offset, &contents))
      continue;
    const uint32_t storage = contents.storage.size ? block_at(heap, contents.storage.start) : 0;
    if (contents.storage.size &&
        (storage == NO_BLOCK || !fits_request(heap, storage, contents.storage.size)))
      return true;
    if (slot->container->kind != CONTAINER_UNIQUE_POINTER || !contents.first)
      continue;
    const size_t owned = graph_first_after(heap->graph, contents.first);
    if (owned == heap->graph->nodes.count || range_of(heap, owned).start > contents.first)
      return true;
  }
  return false;
}

// For a block that begins with the vtable pointer of `class`. `base` is the type of a pointer to
// `offset`, or NULL if there is no such pointer.
static struct answer fit_class(struct typed_heap *heap, const struct dynamic_class *class,
                               const struct type *base, uint32_t block, uint64_t offset) {
  if (class->block->form == MEMPROF_FORM_SHARED)
    return fit_shared(heap, class, NULL, block);
  if (class->size && !fits_request(heap, block, class->size))
    return no_answer;
  if (!class->type) {
    const bool has_base = base && !offset && base->size <= range_of(heap, block).size;
    return (struct answer){{has_base ? base : NULL, .block = class->block, .kind = ROLE_CLASS},
                           .extent = has_base};
  }
  if (base && !class->type->has_virtual_base && !type_has_at(class->type, offset, base))
    return no_answer;
  struct pointer_map *map = pointer_map_of(&heap->maps, class->type);
  // With no pointer to vouch for it, the vtable pointer may be all that is left of a freed object.
  if (!base && (!fits_struct(heap, block, class->type) ||
                owns_freed_memory(heap, map, range_of(heap, block).start)))
    return no_answer;
  map->exact_fits++; // The vtable pointer vouches for a block with the rare rounding.
  return fit_struct(heap, map, block, 0, false);
}

// For a block that begins with no vtable pointer, or a pointer that expects none there.
static struct answer fit_declared(struct typed_heap *heap, const struct role *claim, uint32_t block,
                                  uint64_t offset) {
  const struct type *type = claim->type;
  while (type->kind == TYPE_ARRAY && type->element)
    type = type->element;
  struct pointer_map *map = type == claim->type ? claim->map : pointer_map_of(&heap->maps, type);
  if (!type->size || type->kind == TYPE_FUNCTION)
    return no_answer;
  if (type->kind == TYPE_STRUCT || type->kind == TYPE_UNION) {
    const bool is_owner = claim->kind == ROLE_OWNER;
    const struct answer answer =
        fit_struct(heap, map, block, offset, is_owner && type == claim->type);
    const bool is_bare_array = answer.role.kind == ROLE_ARRAY && !answer.role.offset;
    return is_bare_array && !is_owner && is_filled_as_one(heap, block) ? no_answer : answer;
  }
  return offset                       ? no_answer
         : type->kind == TYPE_POINTER ? fit_pointers(heap, map, block)
                                      : fit_scalars(heap, map, block);
}

// Whether an object of this type begins with a vtable pointer.
static bool begins_with_vtable(const struct pointer_map *map) {
  return map->count && map->slots->kind == SLOT_VTABLE && !map->slots->offset;
}

struct answer fit_claim(struct typed_heap *heap, const struct role *claim, uint32_t block,
                        uint64_t offset) {
  const struct mp_range range = range_of(heap, block);
  const struct dynamic_class *class =
      range.size < WORD ? NULL : vtables_find(heap->vtables, read_word(&heap->reader, range.start));
  if (claim->kind == ROLE_COUNTS || claim->kind == ROLE_VTABLE)
    return !class || offset                            ? no_answer
           : class->block->form == MEMPROF_FORM_SHARED ? fit_shared(heap, class, claim->type, block)
                                                       : fit_class(heap, class, NULL, block, 0);
  // A compiler may leave a class a declaration, if another module has its vtable.
  if (class && (claim->type->is_polymorphic || !claim->type->size) &&
      vtables_may_have(heap->vtables, read_word(&heap->reader, range.start + offset))) {
    const struct answer answer =
        fit_class(heap, class, claim->type->size ? claim->type : NULL, block, offset);
    if (answer.role.kind || !offset)
      return answer;
  }
  if (!class && !offset && claim->type->is_polymorphic) // A destructor has run, or none was made.
    return no_answer;
  struct answer answer = fit_declared(heap, claim, block, offset);
  // Memory that has not been written since an object was freed there still has its vtable pointer.
  answer.is_contradicted = class && answer.role.kind && claim->kind == ROLE_POINTER &&
                           !begins_with_vtable(pointer_map_of(&heap->maps, answer.role.type)) &&
                           (!class->type || class->block->form == MEMPROF_FORM_SHARED ||
                            fits_request(heap, block, class->type->size));
  return answer;
}
