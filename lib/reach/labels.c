#include "reach/labels.h"

#include "base/word_map.h"
#include "format/depth_limit.h"
#include "ledger/reading.h"

static uint64_t hash_of(const struct mp_ledger_view *view, mp_ref ref, size_t depth) {
  const struct mp_stack_entry *entry = mp_ledger_at(view, ref);
  uint64_t frames[MP_DEPTH_LIMIT], hash = entry->thread_name;
  mp_stack_entry_frames(view, ref, entry->depth, frames);
  for (size_t index = 0; index < mp_min(depth, entry->depth); index++)
    hash = mp_hash_word(hash, frames[index]);
  return hash;
}

size_t mp_labels_give(struct mp_list *list, const struct mp_graph *graph, size_t depth) {
  const mp_ref *entries = graph->entries.items;
  struct mp_arena arena = {0};
  struct mp_word_map firsts = {0};
  size_t count = 0;
  mp_list_drop(list);
  struct mp_label *labels = mp_list_add(list, graph->entries.count, sizeof *labels);
  for (uint32_t number = 1; labels && number < graph->entries.count; number++) {
    if (!entries[number])
      continue;
    const uint64_t own = number, *first = depth ? mp_word_map_add(&firsts,
                                                                  hash_of(&graph->ledger->view,
                                                                          entries[number], depth),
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
