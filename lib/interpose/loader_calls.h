// Notices that a module is loaded or unloaded, by watching the dynamic loader's own calls to
// calloc() and free(). Wrapping dlopen() instead would lose the caller's RUNPATH.
#pragma once

#include "loader/modules.h"
#include "recorder/thread.h"

MP_INLINE bool mp_is_in_loader(const void *address) {
  return MP_UNLIKELY(mp_range_holds(mp_loader_code, (uintptr_t)address));
}

// Call when the loader frees a block, which may be the link_map of a module that is being unloaded.
MP_INLINE void mp_note_loader_free(const void *block) {
  if (mp_modules_note_loader_free(block))
    mp_threads_note_code_change();
}

// Call when the loader calls calloc(). A new module may take the addresses of generated code. Its
// link_map is allocated as plain bytes, whereas the loader's per-thread tables are arrays.
MP_INLINE void mp_note_loader_calloc(size_t count, size_t size) {
  if ((count == 1 || size == 1) && mp_generated_code_was_seen())
    mp_threads_note_code_change();
}
