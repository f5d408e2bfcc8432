#include "reach/labels.h"

#include "common/word_map.h"
#include "format/depth_limit.h"
#include "ledger/reading.h"

static uint64_t hash_of(const struct mp_ledger_view *view, mp_ref ref, size_t depth) {
  const struct mp_row *row = mp_ledger_at(view, ref);
  uint64_t frames[MP_DEPTH_LIMIT], hash = row->thread_name;
  mp_row_frames(view, ref, row->depth, frames);
  for (size_t index = 0; index < mp_min(depth, row->depth); index++)
    hash = mp_hash_word(hash, frames[index]);
  return hash;
}

size_t mp_labels_give(struct mp_list *list, const struct mp_graph *graph, size_t depth) {
  const mp_ref *rows = graph->rows.items;
  struct mp_arena arena = {0};
  struct mp_word_map firsts = {0};
  size_t count = 0;
  mp_list_drop(list);
  struct mp_label *labels = mp_list_add(list, graph->rows.count, sizeof *labels);
  for (uint32_t number = 1; labels && number < graph->rows.count; number++) {
    if (!rows[number])
      continue;
    const uint64_t own = number,
                   *first = depth ? mp_word_map_add(
                                        &firsts, hash_of(&graph->ledger->view, rows[number], depth),
                                        number, &arena)
                                  : &own;
    if (!first) {
      count = 0;
      break;
    }
    labels[number].label = (uint32_t)*first;
    labels[*first].is_shared = *first != number;
    count += *first == number;
  }
  mp_arena_drop(&arena);
  return count;
}
