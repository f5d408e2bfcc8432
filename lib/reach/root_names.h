// Tells apart the roots that a profile names: each pointer among the globals, each thread, and each
// stack that has mapped memory.
//
// Invariant: a large array does not take a name for each element. Once a label has had some, its
//            further pointers in a module share one.
// Context:   as in graph.h.
#pragma once

#include "base/word_map.h"
#include "reach/labels.h"
#include "reach/roots.h"

// All zeros is ready, but for the first two.
struct mp_root_names {
  struct mp_ledger *ledger;
  const struct mp_threads *threads;
  bool has_failed;
  struct mp_list names;
  struct mp_arena arena;
  struct mp_word_map by_subject;
  const struct mp_module *last_module;
};

// For a pointer at `source` to a block with that label. From 1, or 0 when out of memory.
uint32_t mp_root_names_find(struct mp_root_names *names, const struct mp_root *root,
                            uintptr_t source, struct mp_label *label);

void mp_root_names_describe(struct mp_root_names *names, uint32_t number,
                            struct memprof_holder *retainer);

void mp_root_names_drop(struct mp_root_names *names);
