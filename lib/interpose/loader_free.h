// Notices that a module is unloaded, without standing in for dlopen() or dlclose().
#pragma once

#include "common/modules.h"
#include "recorder/thread.h"

MP_INLINE bool mp_is_in_loader(const void *address) {
  return MP_UNLIKELY(mp_range_holds(mp_loader_extent, (uintptr_t)address));
}

MP_INLINE void mp_note_loader_free(const void *block) {
  if (mp_modules_note_loader_free(block))
    mp_threads_note_unload();
}
