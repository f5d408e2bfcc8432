#include "detour/closure.h"

#include "image/image.h"

#include <stdlib.h>

// Bounds the decoding where a stripped file shows no next function.
#define LARGEST_FUNCTION MP_MIB

// The number of starts up to `address`.
static size_t rank_of(const GArray *starts, uint64_t address) {
  size_t low = 0, high = starts->len;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (g_array_index(starts, uint64_t, middle) <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

struct mp_range function_extent(const struct elf_file *file, const GArray *starts, size_t rank) {
  const uint64_t start = g_array_index(starts, uint64_t, rank - 1);
  size_t size;
  bytes_at(file, start, &size);
  if (rank < starts->len)
    size = MIN(size, g_array_index(starts, uint64_t, rank) - start);
  return (struct mp_range){start, MIN(size, LARGEST_FUNCTION)};
}

static void join_ranges(GArray *ranges, uint64_t largest_gap) {
  struct mp_range *list = (struct mp_range *)ranges->data;
  guint kept = 0;
  for (size_t index = 0; index < ranges->len; index++)
    if (kept && list[index].start - mp_range_end(list[kept - 1]) <= largest_gap)
      list[kept - 1].size = mp_range_end(list[index]) - list[kept - 1].start;
    else
      list[kept++] = list[index];
  g_array_set_size(ranges, kept);
}

void coarsen_ranges(GArray *ranges, size_t limit) {
  for (uint64_t gap = 1; ranges->len > limit; gap += gap / 4 + 1)
    join_ranges(ranges, gap);
}

GArray *find_closure(const struct elf_file *file, const GArray *starts, const GArray *entries) {
  g_autoptr(GArray) pending = g_array_copy((GArray *)entries);
  g_autofree bool *is_in = g_new0(bool, starts->len + 1); // By rank.
  for (size_t next = 0; next < pending->len; next++) {
    const size_t rank = rank_of(starts, g_array_index(pending, uint64_t, next));
    if (!rank || is_in[rank])
      continue;
    is_in[rank] = true;
    const struct mp_range extent = function_extent(file, starts, rank);
    FOR_EACH_INSTRUCTION(each, file, extent.start, mp_range_end(extent)) {
      if (each.target && !mp_range_holds(extent, each.target))
        g_array_append_val(pending, each.target);
    }
  }
  GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct mp_range));
  for (size_t rank = 1; rank <= starts->len; rank++)
    if (is_in[rank])
      g_array_append_vals(ranges, (struct mp_range[]){function_extent(file, starts, rank)}, 1);
  join_ranges(ranges, 0);
  return ranges;
}

bool ranges_hold(const GArray *ranges, uint64_t address) {
  return ranges->len &&
         bsearch(&address, ranges->data, ranges->len, sizeof(struct mp_range), compare_with_range);
}

// Tries every offset without decoding. Other bytes are very unlikely to look like a call to one of
// the callees.
bool is_called_from_outside(const struct elf_file *file, const GArray *ranges,
                            GHashTable *callees) {
  GElf_Phdr header;
  for (int index = 0; g_hash_table_size(callees) && gelf_getphdr(file->elf, index, &header);
       index++) {
    size_t size = 0;
    const uint8_t *code = header.p_type == PT_LOAD && header.p_flags & PF_X
                              ? bytes_at(file, header.p_vaddr, &size)
                              : NULL;
    for (size_t at = 0; at + MP_JUMP_SIZE <= size; at += MP_INSTRUCTION_ALIGNMENT) {
      const uint64_t address = header.p_vaddr + at, target = apparent_target(code + at, address);
      if (target && g_hash_table_contains(callees, GSIZE_TO_POINTER(target)) &&
          !ranges_hold(ranges, address))
        return true;
    }
  }
  return false;
}
