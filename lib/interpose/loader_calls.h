// Notices that a module is loaded or unloaded, without standing in for dlopen() or dlclose().
#pragma once

#include "loader/modules.h"
#include "recorder/thread.h"

MP_INLINE bool mp_is_in_loader(const void *address) {
  return MP_UNLIKELY(mp_range_holds(mp_loader_code, (uintptr_t)address));
}

MP_INLINE void mp_note_loader_free(const void *block) {
  if (mp_modules_note_loader_free(block))
    mp_threads_note_code_change();
}

// A link_map is a number of bytes. What the loader makes for each thread is an array.
MP_INLINE void mp_note_loader_calloc(size_t count, size_t size) {
  if ((count == 1 || size == 1) && mp_generated_code_was_seen())
    mp_threads_note_code_change();
}
