#include "waste/waste.h"

#include "support/text.h"
#include "waste/duplicates.h"
#include "waste/fields.h"

enum { LIBCXX_STRING_STEP = 16 };
enum {
  MOST_ROWS = 1 << 20,
  SAMPLES = 8,        // Blocks of a row whose owners are compared, once retention has decided them.
  LEAST_BYTES = 1024, // A change that saves less in the whole heap is not stored.
  PRIME_GAP_DIVISOR = 25, // A rehash takes the next prime of a list, on average this much larger.
};

// A few blocks that are spread over a row.
struct samples {
  uint32_t seen, count, blocks[SAMPLES];
};

struct finding {
  struct waste_search *search;
  struct typed_heap *heap;
  const struct heap_graph *graph;
  struct spill_space space;        // Apart from the scan's, which must not fail for our sake.
  struct spill_array containers;   // Of found_container, for those with storage.
  struct spill_array container_of; // By block: its place in `containers`, plus 1.
  struct content_reader *reader;
  struct duplicates duplicates;
  struct field_votes *votes;
  struct index index;
};

// The rows for one block, before their overlap is known.
struct block_waste {
  size_t count;
  struct waste rows[MOST_SHRINKINGS + 4];
};

static void note_container(void *context, const struct found_container *found) {
  struct finding *self = context;
  uint32_t *places = self->container_of.items;
  if (found->storage >= self->container_of.count || places[found->storage])
    return;
  struct found_container *copy = spill_add(&self->containers, 1, sizeof *copy);
  if (copy) {
    *copy = *found;
    places[found->storage] = (uint32_t)self->containers.count;
  }
}

// Returns the size that the program must have asked for, or 0 if the type does not tell.
static uint64_t size_by_type(const struct examined_block *block) {
  const struct found_container *container = block->container;
  const struct type *element = block->typed.element;
  if (container && container->kind != FOUND_OTHER)
    return (container->capacity + (container->kind == FOUND_STRING)) * container->element_size;
  return element && !is_array(block) && !element->has_flexible_array
             ? block->typed.offset + element->size
             : 0;
}

// Describes a block. Returns false for one that is not the program's to change, or not counted.
static bool examine(const struct finding *self, size_t index, struct examined_block *block) {
  const struct graph_node node = graph_node_at(self->graph, index);
  const uint32_t place =
      self->containers.count ? ((const uint32_t *)self->container_of.items)[index] : 0;
  if (!node.label || node.flags & (NODE_OF_ALLOCATOR | NODE_ABANDONED))
    return false;
  const struct waste_search *search = self->search;
  *block = (struct examined_block){
      .address = node.start,
      .size =
          mp_excess(node_range(node).size, node.flags & NODE_COVERS_HEADER ? sizeof(uint64_t) : 0),
      .is_size_exact = search->is_recorded || node.flags & search->exact_flag,
      .was_cleared = search->is_recorded,
      .has_edges = !self->graph->link_groups.count || graph_has_edges(self->graph, index),
      .typed = typed_heap_block(self->heap, index),
      .container =
          place ? (const struct found_container *)self->containers.items + place - 1 : NULL,
      .classes = search->classes};
  const uint64_t size = block->is_size_exact ? 0 : size_by_type(block);
  if (size && size <= block->size && (block->container || could_be_size(block, size)))
    block->size = size, block->is_size_exact = true;
  return block->size;
}

// Returns the bytes that a container's storage would have after shrink_to_fit() or rehash(0).
static uint64_t size_in_use(const struct examined_block *block) {
  const struct found_container *container = block->container;
  if (!container || container->kind == FOUND_OTHER)
    return block->size;
  uint64_t count = container->size;
  if (container->kind == FOUND_HASH_TABLE) // Growing leaves up to twice as many buckets.
    count =
        container->capacity / 3 < count ? container->capacity : count + count / PRIME_GAP_DIVISOR;
  if (container->kind == FOUND_STRING) { // A short text moves into the string itself.
    const uint64_t inside = container->type->library == LIBRARY_LIBCXX ? 23 : 16;
    count = ++count * container->element_size <= inside ? 0 : count;
    // libc++ rounds a string's storage up to 16 bytes, or in newer versions to 8. The capacity does
    // not tell the version, so only what both would save is counted.
    if (container->type->library == LIBRARY_LIBCXX)
      return MIN(mp_round_up(count * container->element_size, LIBCXX_STRING_STEP), block->size);
  }
  return MIN(count * container->element_size, block->size);
}

// Adds one block's figures to a row of the result.
static void add_row(struct finding *self, const struct waste *row, uint32_t block) {
  struct waste_search *search = self->search;
  if (search->rows->len == MOST_ROWS) {
    search->incomplete_label = row->id;
    return;
  }
  const struct waste key = {row->type, row->owner, row->detail,
                            row->id,   row->kind,  .flags = row->flags};
  const uint32_t number =
      index_intern(&self->index, search->rows, &key, offsetof(struct waste, bytes));
  waste_add(&g_array_index(search->rows, struct waste, number), row);
  if (number == search->samples->len)
    g_array_set_size(search->samples, number + 1);
  struct samples *samples = &g_array_index(search->samples, struct samples, number);
  if (mp_is_power_of_two(++samples->seen))
    samples->blocks[samples->count++ % SAMPLES] = block;
}

// Appends a copy of `common` to the block's rows, and returns it.
static struct waste *append(struct block_waste *found, const struct waste *common,
                            enum memprof_waste_kind kind, uint64_t bytes) {
  struct waste *row = &found->rows[found->count++];
  *row = *common;
  row->kind = kind;
  row->bytes = bytes;
  row->count = bytes != 0;
  return row;
}

// Appends the row for duplicates. Returns whether the block could be given up for another.
static bool find_copy(struct finding *self, const struct examined_block *block, bool is_being_freed,
                      const struct waste *common, struct block_waste *found) {
  const char *other = NULL;
  const enum copy_kind copy =
      duplicates_add(&self->duplicates, self->reader, block, common->owner ?: common->type, &other);
  if (copy == COPY_OF_OTHER_GROUP && is_being_freed) // As the old storage of a vector that grows.
    return false;
  const bool is_copy = copy >= COPY_IN_GROUP;
  if (copy != NOT_COMPARED)
    append(found, common, MEMPROF_WASTE_DUPLICATES,
           is_copy ? footprint(block->classes, block->size) : 0)
        ->detail =
        copy == COPY_OF_OTHER_GROUP ? other ?: g_intern_static_string("(unknown)") : NULL;
  return is_copy;
}

// Appends the rows for smaller structs. Returns by how much they would shrink the block together.
static uint64_t find_smaller_structs(struct finding *self, const struct examined_block *block,
                                     const struct waste *common, struct block_waste *found) {
  struct shrinkings all;
  find_shrinkings(self->votes, self->reader, block, &all);
  for (const struct shrinking *each = all.list; each < all.list + all.count; each++) {
    struct waste *row = append(found, common, each->kind, saving_of(block, each->bytes));
    row->type = each->type;
    row->detail = each->detail;
    row->flags |= each->is_empty ? MEMPROF_WASTE_IS_EMPTY : 0;
    row->count = each->count;
    row->total = each->total;
  }
  return all.joint_bytes;
}

// The second pass, for one block.
static void add_block(struct finding *self, uint32_t index, const struct examined_block *block) {
  const struct graph_node node = graph_node_at(self->graph, index);
  const struct found_container *container = block->container;
  const struct waste common = {.type = container           ? container->type->name
                                       : block->typed.type ? block->typed.type->name
                                                           : NULL,
                               .owner = container ? container->field
                                                  : typed_heap_owner(self->heap, index),
                               .id = node.label,
                               .flags = block->classes ? 0 : MEMPROF_WASTE_UNROUNDED,
                               .total = 1};
  const uint64_t whole = footprint(block->classes, block->size), used = size_in_use(block);
  struct block_waste found;
  found.count = 0;
  const bool is_copy = find_copy(self, block, node.flags & NODE_BEING_FREED, &common, &found);
  if (container && container->kind != FOUND_OTHER)
    append(&found, &common, MEMPROF_WASTE_UNUSED_CAPACITY, whole - footprint(block->classes, used));
  const uint64_t shrunk =
      mp_excess(block->size, find_smaller_structs(self, block, &common, &found));
  const bool is_small = block->size <= LARGEST_SMALL_BLOCK && has_high_overhead(block->size, whole);
  if (is_small)
    append(&found, &common, MEMPROF_WASTE_SMALL_BLOCKS, whole - block->size);

  const uint64_t least = (uint64_t)((unsigned __int128)shrunk * used / block->size),
                 joint = whole - (is_copy    ? 0
                                  : is_small ? least
                                             : footprint(block->classes, least));
  uint64_t sum = 0;
  for (size_t row = 0; row < found.count; row++)
    sum += found.rows[row].bytes;
  for (size_t row = 0; row < found.count; row++) {
    found.rows[row].overlap = mp_excess(sum, joint);
    add_row(self, &found.rows[row], index);
  }
}

// Makes both passes. The block that is being freed comes last, so that it is never the first copy.
static void examine_all(struct finding *self) {
  const uint32_t count = (uint32_t)self->graph->nodes.count;
  uint32_t freed = count;
  struct examined_block block;
  typed_heap_visit_containers(self->heap, note_container, self);
  for (uint32_t index = 0; index < count && !self->space.has_failed; index++) {
    const struct type *element = typed_heap_block(self->heap, index).element;
    if (element && element->kind == TYPE_STRUCT && examine(self, index, &block))
      field_votes_add(self->votes, self->reader, &block);
  }
  for (uint32_t index = 0; index < count && !self->space.has_failed; index++)
    if (graph_node_at(self->graph, index).flags & NODE_BEING_FREED)
      freed = index;
    else if (examine(self, index, &block))
      add_block(self, index, &block);
  if (freed < count && examine(self, freed, &block))
    add_block(self, freed, &block);
}

void waste_find(struct waste_search *search, struct typed_heap *heap,
                const struct heap_scan *scan) {
  const size_t count = scan->graph.nodes.count;
  struct finding self = {search, heap, &scan->graph,
                         .space = spill_space_after(typed_heap_space(heap))};
  self.containers.space = self.container_of.space = self.duplicates.places.space = &self.space;
  waste_search_clear(search);
  if (!scan->graph.counted)
    return;
  search->rows = g_array_new(FALSE, FALSE, sizeof(struct waste));
  search->samples = g_array_new(FALSE, TRUE, sizeof(struct samples));
  self.votes = field_votes_new();
  self.reader = content_reader_new(scan->memory.image, &self.space);
  if (self.reader && spill_add(&self.container_of, count, sizeof(uint32_t)))
    examine_all(&self);
  if (!self.reader || self.space.has_failed ||
      self.reader->memory.outcome != MEMPROF_MARKING_DONE) {
    g_array_set_size(search->rows, 0);
    search->incomplete_label = scan->graph.last_label;
  }
  index_clear(&self.index);
  field_votes_free(self.votes);
  g_clear_pointer(&self.reader, content_reader_free);
  spill_drop(&self.duplicates.places);
  spill_drop(&self.containers);
  spill_drop(&self.container_of);
}

// Returns the field that owns all the samples, or NULL.
static const char *common_owner(const struct typed_heap *heap, const struct samples *samples) {
  const char *owner = typed_heap_owner(heap, samples->blocks[0]);
  for (size_t index = 1; index < MIN(samples->count, SAMPLES); index++)
    if (typed_heap_owner(heap, samples->blocks[index]) != owner)
      return NULL;
  return owner;
}

// Returns the sum of all rows that are about the same change as `row`.
static struct waste *sum_for(struct index *index, GArray *sums, const struct waste *row) {
  const struct waste key = {row->type, .detail = row->detail, .kind = row->kind};
  const uint32_t number = index_intern(index, sums, &key, offsetof(struct waste, bytes));
  return &g_array_index(sums, struct waste, number);
}

void waste_finish(struct waste_search *search, const struct typed_heap *heap) {
  if (!search->rows)
    return;
  struct waste *rows = (struct waste *)search->rows->data;
  struct index index = {0};
  g_autoptr(GArray) sums = g_array_new(FALSE, FALSE, sizeof *rows);
  for (size_t number = 0; number < search->rows->len; number++) {
    const struct samples *samples = &g_array_index(search->samples, struct samples, number);
    rows[number].owner = rows[number].owner ?: common_owner(heap, samples);
    waste_add(sum_for(&index, sums, &rows[number]), &rows[number]);
  }
  guint kept = 0;
  for (size_t number = 0; number < search->rows->len; number++)
    if (sum_for(&index, sums, &rows[number])->bytes >= LEAST_BYTES)
      rows[kept++] = rows[number];
  g_array_set_size(search->rows, kept);
  const struct waste missing = {.id = search->incomplete_label, .flags = MEMPROF_WASTE_INCOMPLETE};
  g_array_append_vals(search->rows, &missing, missing.id != 0);
  index_clear(&index);
}

void waste_search_clear(struct waste_search *search) {
  search->incomplete_label = 0;
  g_clear_pointer(&search->rows, g_array_unref);
  g_clear_pointer(&search->samples, g_array_unref);
}
