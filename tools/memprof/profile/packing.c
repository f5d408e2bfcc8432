#include "profile/packing.h"

#include "base/compiler.h"

// Choosing the order takes quadratic time, and nobody reorders more fields than this.
enum { PIECE_LIMIT = 1024 };

// Fields that move together: one, or a run of bit-fields.
struct piece {
  size_t first, count;
  uint64_t size, alignment;
  bool is_placed;
};

static uint64_t end_of(const struct layout_field *field) {
  return (field->bit_offset + field->bit_size + 7) / 8;
}

static bool has_known_holes(const struct type_layout *layout) {
  return layout->field_count && !(layout->flags & (MEMPROF_LAYOUT_UNION | MEMPROF_LAYOUT_PARTIAL));
}

uint64_t layout_padding(const struct type_layout *layout) {
  uint64_t padding = 0, end = 0;
  if (!has_known_holes(layout))
    return 0;
  for (size_t index = 0; index < layout->field_count; index++) {
    padding += mp_excess(layout->fields[index].bit_offset / 8, end);
    end = MAX(end, end_of(&layout->fields[index]));
  }
  return padding + mp_excess(layout->size, end);
}

static uint64_t round_up(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

// Where a piece ends if it follows `offset`. A bit-field may begin at any bit, but may not cross a
// boundary of its declared type.
static uint64_t end_after(const struct type_layout *layout, const struct piece *piece,
                          uint64_t offset) {
  if (!(layout->fields[piece->first].flags & MEMPROF_FIELD_BITS))
    return round_up(offset, piece->alignment) + piece->size;
  uint64_t bit = offset * 8;
  for (size_t index = piece->first; index < piece->first + piece->count; index++) {
    const uint64_t unit = layout->fields[index].alignment * 8,
                   size = layout->fields[index].bit_size;
    bit = (bit % unit + size > unit ? round_up(bit, unit) : bit) + size;
  }
  return (bit + 7) / 8;
}

// Lists the pieces that can move. Returns where the fields before them end. Lists none if fields
// overlap, as with [[no_unique_address]].
static uint64_t list_pieces(const struct type_layout *layout, GArray *pieces) {
  uint64_t fixed_end = 0, end_bit = 0;
  for (size_t index = 0; index < layout->field_count; index++) {
    const struct layout_field *field = &layout->fields[index];
    const bool is_fixed = field->flags & (MEMPROF_FIELD_INHERITED | MEMPROF_FIELD_VTABLE);
    if (field->bit_offset < end_bit || (is_fixed && pieces->len) || pieces->len > PIECE_LIMIT)
      return g_array_set_size(pieces, 0), 0;
    end_bit = field->bit_offset + field->bit_size;
    if (is_fixed) // A class does not always use the padding at the end of its base.
      fixed_end = index + 1 < layout->field_count
                      ? MIN(field[1].bit_offset / 8, round_up(end_of(field), layout->alignment))
                      : layout->size;
    else if (pieces->len && field->flags & field[-1].flags & MEMPROF_FIELD_BITS)
      g_array_index(pieces, struct piece, pieces->len - 1).count++;
    else
      g_array_append_vals(
          pieces, (&(struct piece){index, 1, field->bit_size / 8, field->alignment, false}), 1);
  }
  return fixed_end;
}

// The next piece to place at `offset`: of those that leave the smallest hole, the most aligned.
// Bit-fields fit anywhere, so they count as the least aligned.
static struct piece *next_piece(const struct type_layout *layout, GArray *pieces, uint64_t offset) {
  struct piece *best = NULL;
  uint64_t best_hole = 0, best_alignment = 0;
  for (size_t index = 0; index < pieces->len; index++) {
    struct piece *piece = &g_array_index(pieces, struct piece, index);
    const uint64_t flags = layout->fields[piece->first].flags,
                   alignment = flags & MEMPROF_FIELD_BITS ? 1 : piece->alignment,
                   hole = flags & MEMPROF_FIELD_FLEXIBLE ? UINT64_MAX : -offset % alignment;
    if (!piece->is_placed &&
        (!best || hole < best_hole || (hole == best_hole && alignment > best_alignment)))
      best = piece, best_hole = hole, best_alignment = alignment;
  }
  return best;
}

uint64_t layout_reordered_size(const struct type_layout *layout, const char **order) {
  *order = NULL;
  if (!layout_padding(layout) || layout->flags & MEMPROF_LAYOUT_LIBRARY)
    return layout->size;
  g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(struct piece));
  g_autoptr(GString) names = g_string_new(NULL);
  uint64_t end = list_pieces(layout, pieces);
  for (struct piece *piece; (piece = next_piece(layout, pieces, end));) {
    piece->is_placed = true;
    end = end_after(layout, piece, end);
    for (size_t index = piece->first; index < piece->first + piece->count; index++)
      g_string_append(g_string_append(names, names->len ? ", " : ""), layout->fields[index].name);
  }
  if (!pieces->len || round_up(end, layout->alignment) >= layout->size)
    return layout->size;
  *order = g_intern_string(names->str);
  return round_up(end, layout->alignment);
}
