#include "typing/follow.h"

#include "typing/fit.h"

#include <string.h>

enum { WORD = sizeof(uint64_t) };
// A slot's role before it is made, and for a pointer that is not followed.
enum { ROLE_UNMADE = 0, ROLE_IGNORED = UINT32_MAX };
enum { DEPTH_LIMIT = 2 * TYPE_DEPTH_LIMIT }; // Corrupt DWARF can make an optional contain itself.

void add_claim(struct typed_heap *heap, struct claim claim) {
  if (!claim.role)
    return;
  if (claim.source != NO_BLOCK)
    state_of(heap, claim.source)->has_claims = true;
  SPILL_APPEND(&heap->claims[role_at(heap, claim.role)->kind >= ROLE_OWNER], struct claim,
               claim.target, claim.source, claim.role, claim.detail);
}

void resolve_pointers(struct typed_heap *heap) {
  const struct unresolved_pointer *const end = heap->batch + heap->batch_count;
  for (const struct unresolved_pointer *each = heap->batch; each < end; each++)
    graph_prefetch_bucket(heap->graph, each->bucket);
  for (const struct unresolved_pointer *each = heap->batch; each < end; each++) {
    const uint32_t target = graph_search(heap->graph, each->bucket, each->address);
    const struct graph_node node = graph_node_at(heap->graph, target);
    const uint64_t offset = each->address - node.start;
    if (offset < MIN(node_range(node).size, UINT32_MAX) && target != each->source)
      add_claim(heap, (struct claim){target, each->source, each->role, (uint32_t)offset});
  }
  heap->batch_count = 0;
}

// Claims the block that `address` points into, if there is one.
static void claim_address(struct walk *walk, uint64_t address, uint32_t role) {
  struct typed_heap *heap = walk->heap;
  const uint32_t *bucket = graph_bucket(heap->graph, address);
  if (!bucket)
    return;
  __builtin_prefetch(bucket);
  if (walk->source != NO_BLOCK) // The source may be disputed before the batch is resolved.
    state_of(heap, walk->source)->has_claims = true;
  heap->batch[heap->batch_count++] =
      (struct unresolved_pointer){address, bucket, walk->source, role};
  if (heap->batch_count == POINTER_BATCH)
    resolve_pointers(heap);
}

// The standard library's own nodes are known only through their containers. An iterator points to
// their base class.
static bool is_worth_following(const struct type *target) {
  return target && target->kind != TYPE_FUNCTION &&
         !(target->library && strstr(target->template_name, "::_"));
}

// The role of a pointer, or of a container's storage or nodes, in this slot.
static struct role role_of_slot(struct typed_heap *heap, const struct slot *slot) {
  const struct container *container = slot->container;
  if (!container) {
    const struct type *target = type_target(slot->type);
    return (struct role){target, .kind = !target                      ? ROLE_UNTYPED
                                         : is_worth_following(target) ? ROLE_POINTER
                                                                      : ROLE_NONE};
  }
  const struct type *element = container->element;
  if (container->node)
    return (struct role){element, container, container->node,
                         .offset = (uint32_t)container->element_offset, .kind = ROLE_NODE};
  if (container->kind >= CONTAINER_UNIQUE_POINTER)
    return (struct role){
        element, .kind = container->kind == CONTAINER_UNIQUE_POINTER ? ROLE_OWNER : ROLE_COUNTS};
  return (struct role){element, .block = block_type_for(pointer_map_of(&heap->maps, element), true),
                       .kind = container->kind == CONTAINER_DEQUE ? ROLE_CHUNK : ROLE_STORAGE};
}

// role_of_slot() with its field, and with a cache. Returns 0 if the slot is not followed.
static uint32_t slot_role(struct typed_heap *heap, struct slot *slot, const char *field) {
  if (slot->role == ROLE_UNMADE || slot->role_field != field) {
    struct role role = role_of_slot(heap, slot);
    role.field = slot->role_field = field;
    slot->role = role_number(heap, role) ?: ROLE_IGNORED;
  }
  return slot->role == ROLE_IGNORED ? 0 : slot->role;
}

// Returns the block that is exactly this storage, or NO_BLOCK.
static uint32_t block_of_storage(const struct typed_heap *heap, struct mp_range storage) {
  const uint32_t block = storage.size ? block_at(heap, storage.start) : NO_BLOCK;
  return block != NO_BLOCK && fits_request(heap, block, storage.size) ? block : NO_BLOCK;
}

// Claims a deque's map, and the chunks that it points to.
static void claim_deque(struct walk *walk, const struct container_contents *contents, uint32_t map,
                        uint32_t chunk_role) {
  struct typed_heap *heap = walk->heap;
  const struct role *chunk = role_at(heap, chunk_role);
  struct pointer_map *pointers = pointer_map_of(&heap->maps, type_pointer_to(chunk->type));
  const struct role role = {pointers->type, .block = block_type_for(pointers, true),
                            .field = chunk->field, .kind = ROLE_STORAGE};
  add_claim(heap, (struct claim){map, walk->source, role_number(heap, role), 0});
  const uint64_t length = contents->chunk_length, end = contents->skipped + contents->size;
  for (uint64_t index = 0; index < contents->chunks.size / WORD && --heap->steps_left > 0;
       index++) {
    const uint32_t block = block_of_storage(
        heap, (struct mp_range){read_pointer(&heap->reader, contents->chunks.start + index * WORD),
                                length * chunk->type->size});
    const uint64_t first = MIN(mp_excess(contents->skipped, index * length), length),
                   last = MIN(mp_excess(end, index * length), length);
    if (block != NO_BLOCK)
      add_claim(heap, (struct claim){block, map, chunk_role,
                                     (uint32_t)(first << CHUNK_BITS | (last - first))});
  }
}

// Claims the blocks of a container that has passed its checks.
static void claim_container(struct walk *walk, struct slot *slot, const char *field,
                            const struct container_contents *contents) {
  struct typed_heap *heap = walk->heap;
  const struct container *container = slot->container;
  const uint32_t storage = block_of_storage(heap, contents->storage);
  const uint32_t role =
      storage != NO_BLOCK || contents->first || contents->counts ? slot_role(heap, slot, field) : 0;
  if (!role)
    return;
  if (container->kind == CONTAINER_SHARED_POINTER || container->kind == CONTAINER_WEAK_POINTER) {
    claim_address(walk, contents->counts, role);
    // The aliasing constructor lets it point anywhere.
    if (is_worth_following(container->element))
      claim_address(walk, contents->first,
                    role_number(heap, (struct role){container->element, .field = field,
                                                    .kind = ROLE_POINTER}));
    return;
  }
  claim_address(walk, contents->first, role);
  if (storage == NO_BLOCK)
    return;
  if (container->kind == CONTAINER_DEQUE) {
    claim_deque(walk, contents, storage, role);
  } else if (container->kind == CONTAINER_HASH_TABLE) {
    const struct role buckets = {NULL, container, block_type_of(MEMPROF_FORM_BUCKETS, NULL, 0),
                                 field, .kind = ROLE_BUCKETS};
    add_claim(heap, (struct claim){storage, walk->source, role_number(heap, buckets),
                                   (uint32_t)MIN(contents->capacity, UINT32_MAX)});
  } else {
    add_claim(heap, (struct claim){storage, walk->source, role,
                                   (uint32_t)MIN(contents->size, UINT32_MAX)});
  }
}

static void report_container(struct walk *walk, const struct container *container, uint64_t address,
                             const char *field, const struct container_contents *contents) {
  const enum container_kind kind = container->kind;
  if (kind >= CONTAINER_UNIQUE_POINTER)
    return;
  walk->visit(walk->context, &(struct found_container){
                                 kind == CONTAINER_STRING       ? FOUND_STRING
                                 : kind == CONTAINER_VECTOR     ? FOUND_VECTOR
                                 : kind == CONTAINER_HASH_TABLE ? FOUND_HASH_TABLE
                                                                : FOUND_OTHER,
                                 container->type, field, address, walk->source,
                                 block_of_storage(walk->heap, contents->storage), contents->size,
                                 contents->capacity,
                                 kind == CONTAINER_HASH_TABLE ? WORD : container->element->size});
}

static void walk_object(struct walk *walk, const struct pointer_map *map, uint64_t address,
                        const char *field);

static void walk_container(struct walk *walk, struct slot *slot, uint64_t address,
                           const char *field) {
  struct container_contents contents;
  if (!container_read(slot->container, &walk->heap->reader, address, &contents))
    return;
  if (contents.engaged && contents.engaged->size <= slot->type->size)
    walk_object(walk, pointer_map_of(&walk->heap->maps, contents.engaged), address, field);
  else if (walk->visit)
    report_container(walk, slot->container, address, field, &contents);
  else
    claim_container(walk, slot, field, &contents);
}

// Walks `count` elements. With `is_checked`, it ends at the first that is not plausible. Pages that
// were never written are skipped, since a huge array may have few others.
static void walk_array(struct walk *walk, const struct pointer_map *map, uint64_t address,
                       uint64_t count, const char *field, bool is_checked) {
  struct typed_heap *heap = walk->heap;
  const uint64_t size = map->type->size;
  count = map->leads_on && size ? MIN(count, mp_excess(walk->end, address) / size) : 0;
  struct mp_range rest = {address, count * size};
  const bool is_large = rest.size > MP_LARGEST_PAGE_SIZE;
  for (uint64_t index = 0; index < count;) {
    const struct mp_range used = is_large ? memory_take_used(heap->reader.memory, &rest) : rest;
    if (!used.size)
      return;
    for (index = MAX(index, (used.start - address) / size);
         address + index * size < mp_range_end(used); index++) {
      if (heap->steps_left < 0 || (is_checked && !is_plausible(heap, map, address + index * size)))
        return;
      walk_object(walk, map, address + index * size, field);
    }
  }
}

// `field` names the slots that the object's own members do not name.
static void walk_object(struct walk *walk, const struct pointer_map *map, uint64_t address,
                        const char *field) {
  struct typed_heap *heap = walk->heap;
  if (!map->leads_on || walk->depth == DEPTH_LIMIT || (heap->steps_left -= (int64_t)map->count) < 0)
    return;
  walk->depth++;
  for (struct slot *slot = map->slots; slot < map->slots + map->count; slot++) {
    const uint64_t at = address + slot->offset;
    if (slot->kind == SLOT_POINTER && !walk->visit) {
      const uint64_t target = read_pointer(&heap->reader, at);
      if (mp_range_holds(heap->graph->span, target))
        claim_address(walk, target, slot_role(heap, slot, slot->field ?: field));
    } else if (slot->kind == SLOT_CONTAINER) {
      walk_container(walk, slot, at, slot->field ?: field);
    } else if (slot->kind == SLOT_ARRAY) {
      const bool is_flexible = map->type->has_flexible_array && slot->type->count <= 1 &&
                               slot == map->slots + map->count - 1 && walk->depth == 1;
      walk_array(walk, pointer_map_of(&heap->maps, slot->type->element), at,
                 is_flexible ? UINT64_MAX : slot->type->count, slot->field ?: field, true);
    }
  }
  walk->depth--;
}

void walk_variable(struct walk *walk, const struct variable *variable) {
  walk->source = NO_BLOCK;
  walk->end = variable->address + variable->type->size;
  // A coroutine or a captured variable may lie in a block, which is then walked by its own type.
  const size_t block = graph_first_after(walk->heap->graph, variable->address);
  if (!walk->visit || block == walk->heap->graph->nodes.count ||
      !mp_range_holds(range_of(walk->heap, block), variable->address) ||
      !state_of(walk->heap, block)->role)
    walk_object(walk, pointer_map_of(&walk->heap->maps, variable->type), variable->address,
                variable->name);
}

struct typed_block objects_of(const struct role *role, uint32_t extent) {
  struct typed_block found = {role->block, role->type, role->offset, role->type ? extent : 0};
  if (role->type && role->kind == ROLE_CHUNK) {
    found.offset = (extent >> CHUNK_BITS) * role->type->size;
    found.count = extent % (1 << CHUNK_BITS);
  }
  return found;
}

// Claims the nodes that these words point to. Buckets point to nodes too. They are followed because
// the list through a hash table's nodes alone would make one wave of claims for each node.
static void claim_nodes(struct walk *walk, uint64_t address, uint64_t count, uint32_t role) {
  for (uint64_t index = 0; index < count && --walk->heap->steps_left > 0; index++)
    claim_address(walk, read_pointer(&walk->heap->reader, address + index * WORD), role);
}

void walk_block(struct walk *walk, uint32_t block) {
  struct typed_heap *heap = walk->heap;
  const struct block_state state = *state_of(heap, block);
  const struct role *role = role_at(heap, state.role);
  const struct container *container = role->container;
  const struct mp_range range = range_of(heap, block);
  walk->source = block;
  walk->end = mp_range_end(range);
  if (role->kind == ROLE_BUCKETS && !walk->visit) {
    const struct role node = {container->element,
                              container,
                              container->node,
                              role->field,
                              (uint32_t)container->element_offset,
                              .kind = ROLE_NODE};
    claim_nodes(walk, range.start, state.extent, role_number(heap, node));
  } else if (role->kind == ROLE_NODE && !walk->visit) {
    claim_nodes(walk, range.start + (uint64_t)container->first_link * WORD, container->link_count,
                state.role);
  }
  const struct typed_block objects = objects_of(role, state.extent);
  if (objects.count == 1 && role->kind != ROLE_ARRAY)
    walk_object(walk, role->map, range.start + objects.offset, role->field);
  else if (objects.count)
    walk_array(walk, role->map, range.start + objects.offset, objects.count, role->field,
               role->kind == ROLE_ARRAY);
}
