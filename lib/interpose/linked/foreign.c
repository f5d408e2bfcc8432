#include "interpose/linked/foreign.h"

#include "interpose/allocator_libraries.h"
#include "interpose/linked/entry.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "runtime/errors.h"
#include "runtime/missed_calls.h"

#include <malloc.h>

void mp_die_of_wild_pointer(const void *pointer, struct mp_caller caller) {
  mp_die_of_misuse(caller, "bad-free", pointer, "invalid pointer, which malloc did not return");
}

// Only glibc can be asked whether it has allocated anything. Any other allocator is assumed to
// have.
static bool next_allocator_may_have_blocks(void) {
  static bool may_have;
  if (MP_LOAD(may_have))
    return true;
  if (!mp_allocator_libraries.count) {
    const struct mallinfo usage = MP_NEXT_AS(struct mallinfo (*)(void), "mallinfo")();
    if (!usage.arena && !usage.hblks)
      return false;
  }
  MP_STORE(may_have, true);
  return true;
}

void mp_require_foreign_block(const void *pointer, struct mp_caller caller) {
  if (!mp_runtime_started)
    mp_linked_start();
  if ((uintptr_t)pointer % sizeof(void *) || !next_allocator_may_have_blocks() ||
      mp_loaded_object_at(pointer).map || !mp_is_readable((uintptr_t)pointer))
    mp_die_of_wild_pointer(pointer, caller);
  mp_note_missed_calls();
}
