// Credits blocks to fields by retention. A pointer from a block that the target's own label retains
// is a back edge, such as a link to the next node or to the parent, and owns nothing. The other
// pointers are the ways in. If they all lie in one field, that field owns the block.
//
// A local pointer comes and goes, so it counts only where there is no other way in.

#include "typing/state.h"

#define SEVERAL UINT32_MAX // In place of a role.
enum { MEMO_BITS = 12, AHEAD = 16 };
// The rest of a row's blocks may be reached by pointers without a type.
enum { UNEXPLAINED_DIVISOR = 10 };

struct row_credit {
  uint32_t role;
  bool is_direct;     // Some way in begins at the parent row.
  uint64_t explained; // The blocks that a typed pointer leads to.
};

struct crediting {
  struct typed_heap *heap;
  const struct mp_scan_row *rows; // By number, less 1.
  struct row_credit *credits;     // By number.
  struct memo {
    uint32_t row, label, found;
  } memos[1 << MEMO_BITS];
};

static const struct memprof_holder *row_at(const struct crediting *self, uint64_t number) {
  return &self->rows[number - 1].retainer;
}

// Returns the outermost row with this label on the path to `row`, or 0.
static uint32_t find_on_path(struct crediting *self, uint32_t row, uint32_t label) {
  struct memo *memo =
      &self->memos[mp_hash_word(0, (uint64_t)row << 32 | label) >> (64 - MEMO_BITS)];
  if (memo->row == row && memo->label == label)
    return memo->found;
  *memo = (struct memo){row, label, 0};
  for (; row_at(self, row)->parent && --self->heap->steps_left > 0;
       row = (uint32_t)row_at(self, row)->parent)
    memo->found = row_at(self, row)->subject == label ? row : memo->found;
  return memo->found;
}

// Adds a way in to those so far.
static void add_way(const struct typed_heap *heap, uint32_t *known, uint32_t number) {
  const struct role *role = role_at(heap, number);
  const struct role *old = *known && *known != SEVERAL ? role_at(heap, *known) : NULL;
  if (!*known || (old && old->field_kind == FIELD_IS_LOCAL && role->field_kind != FIELD_IS_LOCAL))
    *known = number;
  else if (old && old->field != role->field && role->field_kind != FIELD_IS_LOCAL)
    *known = SEVERAL;
}

// Whether the row's parent is the one that a block of row `source` passes on (heap/retention.h).
// Row 0 stands for a variable.
static bool is_directly_below(struct crediting *self, uint32_t row, uint32_t source) {
  const uint64_t parent = row_at(self, row)->parent;
  if (!source)
    return !row_at(self, parent)->parent;
  const struct memprof_holder *above = row_at(self, source);
  return parent == source || (parent == above->parent &&
                              find_on_path(self, source, (uint32_t)above->subject) != source);
}

// Counts each edge between reachable blocks for its target and its target's row.
static void add_edges(struct crediting *self, const uint32_t *node_rows, uint8_t *is_explained) {
  struct typed_heap *heap = self->heap;
  const struct typed_edge *edges = heap->edges.items;
  for (size_t index = 0; index < heap->edges.count; index++) {
    const struct typed_edge edge = edges[index];
    if (index + AHEAD < heap->edges.count && edges[index + AHEAD].source != NO_BLOCK)
      __builtin_prefetch(node_rows + edges[index + AHEAD].source);
    const uint32_t row = node_rows[edge.target],
                   source = edge.source == NO_BLOCK ? 0 : node_rows[edge.source];
    if (!row || (!source && edge.source != NO_BLOCK) || !state_of(heap, edge.target)->role)
      continue;
    struct row_credit *credit = &self->credits[row];
    credit->explained += !is_explained[edge.target];
    is_explained[edge.target] = true;
    if (source && find_on_path(self, source, (uint32_t)row_at(self, row)->subject))
      continue;
    add_way(heap, (uint32_t *)heap->owners.items + edge.target, edge.role);
    add_way(heap, &credit->role, edge.role);
    if (credit->role != SEVERAL && !credit->is_direct &&
        role_at(heap, credit->role)->field == role_at(heap, edge.role)->field)
      credit->is_direct = is_directly_below(self, row, source);
  }
}

// The row's field, or NULL. A global's name is the root's already.
static const char *field_of_row(const struct crediting *self, uint32_t number) {
  const struct row_credit credit = self->credits[number];
  const uint64_t blocks = row_at(self, number)->blocks;
  if (!credit.is_direct || credit.role == SEVERAL ||
      credit.explained < blocks - blocks / UNEXPLAINED_DIVISOR)
    return NULL;
  const struct role *role = role_at(self->heap, credit.role);
  return role->field_kind == FIELD_IS_GLOBAL ? NULL : role->field;
}

const char **typed_heap_credit_fields(struct typed_heap *heap, const struct heap_scan *scan) {
  const size_t row_count = scan->rows.count, block_count = heap->states.count;
  const char **fields = g_new0(const char *, row_count + 1);
  struct spill_array marks = {.space = &heap->space};
  if (heap->edges.count && scan->node_rows.count == block_count &&
      spill_add(&marks, block_count, 1) &&
      spill_add(&heap->owners, block_count, sizeof(uint32_t))) {
    g_autofree struct row_credit *credits = g_new0(struct row_credit, row_count + 1);
    g_autofree struct crediting *self = g_new0(struct crediting, 1);
    self->heap = heap, self->rows = scan->rows.items, self->credits = credits;
    add_edges(self, scan->node_rows.items, marks.items);
    for (uint32_t number = 1; number <= row_count && heap->steps_left > 0; number++)
      fields[number - 1] = field_of_row(self, number);
  }
  spill_drop(&marks);
  spill_drop(&heap->edges);
  return fields;
}

bool typed_heap_is_exclusive(const struct typed_heap *heap, size_t block) {
  return block < heap->states.count && state_of(heap, block)->is_exclusive;
}

// A block with back edges alone, such as a later node of a list, keeps the field of its own claim.
const char *typed_heap_owner(const struct typed_heap *heap, size_t block) {
  if (block >= heap->states.count)
    return NULL;
  const struct block_state *state = state_of(heap, block);
  const uint32_t way = heap->owners.count ? ((const uint32_t *)heap->owners.items)[block] : 0;
  if (state->is_exclusive || (!way && !state->is_mixed))
    return role_at(heap, state->role)->field;
  return way && way != SEVERAL ? role_at(heap, way)->field : NULL;
}
