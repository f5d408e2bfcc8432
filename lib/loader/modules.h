// A registry of the executable and of every shared library that a stack may pass through.
//
// A module may be unloaded and another loaded at its address. So each has a tag, which is stored in
// the high bits of its frames.
//
// Invariant: an entry outlives its module, so frames in unloaded code keep their meaning. Entries
//            with overlapping addresses have different tags, unless 32,766 tags were used in
//            between. The executable's tag is 0, and no module has MP_GENERATED_TAG.
// Ordering:  an entry is filled, then published with a release exchange on its predecessor's
//            `next`, which readers load with acquire. `is_listed` is set before a successor is
//            appended.
// Context:   runs inside malloc, with no lock of ours or the loader's.
#pragma once

#include "base/arena.h"
#include "format/raw_writer.h"

#include <elf.h>

struct mp_module {
  struct mp_module *next;
  bool is_listed;         // Whether the entry has been appended to the registry.
  struct mp_range extent; // The addresses that the module occupies.
  uintptr_t bias;
  uint64_t tag; // Already shifted: a frame is an address plus this value.
  const char *path;
  const Elf64_Phdr *headers; // Our own copy.
  size_t header_count;
  struct memprof_stamp stamp; // Identifies the file if it has no build id.
  size_t build_id_size;
  uint8_t build_id[MEMPROF_BUILD_ID_CAPACITY];
};

// Registers everything loaded so far. Only at start-up, when nothing is being loaded.
void mp_modules_start(struct mp_arena *arena);

// The executable; the others follow through mp_module_next().
const struct mp_module *mp_modules_first(void);

static inline const struct mp_module *mp_module_next(const struct mp_module *module) {
  return MP_ACQUIRE(module->next);
}

// Returns the module now loaded at `address`, and registers it if it is new. Returns NULL for an
// address outside any module, such as generated code, and when out of memory.
const struct mp_module *mp_module_at(uintptr_t address, struct mp_arena *arena);

// The registered module that a frame lies in, loaded or not. NULL if there is none.
const struct mp_module *mp_module_of_frame(uint64_t frame);

// The dynamic loader's code segment, for recognising its calls to free(). The loader finishes
// unloading a module by freeing its link_map.
MP_SHARED struct mp_range mp_loader_code;

// Call this for each block that the loader frees. Returns true if a module was unloaded.
bool mp_modules_note_loader_free(const void *block);

// Describes the segment of program header `index`. Returns false unless it is an executable one.
bool mp_module_segment(const struct mp_module *module, size_t index, struct mp_segment *segment);
