// Tells apart the roots that a profile names: each pointer among the globals, each thread, and each
// stack that has mapped memory.
//
// Invariant: a large array does not take a name for each element. Once a label has had some, its
//            further pointers in a module share one.
#pragma once

#include "heap/graph.h"
#include "heap/memory.h"
#include "heap/steps.h"
#include "protocol/scan_stop.h"

// A loaded program or library, as its program headers describe it.
struct root_module {
  struct mp_range extent;
  uintptr_t bias, code; // `code` is the start of its first executable segment, or 0.
};

// Appends the image's modules to `modules`, by address. It reads the image's memory.
void root_modules_list(struct heap_memory *memory, struct spill_array *modules);

// The names that one label's globals have had. It starts as zeros.
struct label_globals {
  uint32_t count, last_name;
};

struct root_names {
  const struct spill_array *modules;
  const struct mp_list *threads; // Of mp_stopped_thread.
  struct spill_array names;
  struct steps by_subject; // A map from kind and subject. A step's first own word is the name.
};

// Returns the name for a pointer at `source` to a block of that label. Names are numbered from 1,
// and 0 means that there is no room.
uint32_t root_names_find(struct root_names *names, const struct heap_root *root, uintptr_t source,
                         struct label_globals *label);

// A global's subject becomes its module's `code`, and a mapping's stays its mapper.
void root_names_describe(const struct root_names *names, uint32_t number, struct mp_scan_row *row);

void root_names_drop(struct root_names *names);
