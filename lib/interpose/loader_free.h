// Notices that a module is unloaded, without standing in for dlopen() or dlclose().
#pragma once

#include "common/modules.h"
#include "recorder/thread.h"

MP_INLINE bool mp_is_called_by_loader(struct mp_caller caller) {
  return MP_UNLIKELY(mp_range_holds(mp_loader_extent, mp_caller_return_address(caller)));
}

// Call from free().
MP_INLINE void mp_check_for_unload(const void *block, struct mp_caller caller) {
  if (mp_is_called_by_loader(caller) && mp_modules_note_loader_free(block))
    mp_threads_note_unload();
}
