#include "interpose/preload/mismatches.h"

#include "interpose/detour/detours.h"
#include "interpose/preload/tracking.h"
#include "loader/loaded_objects.h"
#include "runtime/missed_calls.h"

static bool expects_every_block, expects_every_detoured_block, may_record_twice;

// An allocator that is built in may get its blocks from our malloc, which does not record them.
void mp_mismatches_start(bool is_plain_glibc) {
  expects_every_block = mp_preload_mode == MP_PRELOAD_EVERY_BLOCK && !mp_sees_every_release;
  expects_every_detoured_block = mp_preload_mode == MP_PRELOAD_EVERY_BLOCK;
  may_record_twice = !is_plain_glibc && !mp_sees_every_release;
}

void mp_mismatches_expect_unknown_blocks(void) {
  MP_STORE(expects_every_block, false);
  MP_STORE(expects_every_detoured_block, false);
}

// If records were lost, mismatches are expected, and the profile already reports the loss.
static bool has_lost_records(void) {
  const struct mp_ledger *ledger = mp_current_ledger();
  return !ledger || MP_LOAD(ledger->view.header->malloc.unrecorded_blocks);
}

// A realloc may release the old block through our free, after we have taken its record.
MP_COLD void mp_note_unknown_block(void) {
  if (MP_LOAD(expects_every_block) && !mp_is_in_allocator && !mp_thread_transit.start &&
      !has_lost_records())
    mp_note_missed_calls();
}

void mp_note_unrecorded_exception(void) { MP_STORE(expects_every_detoured_block, false); }

// Blocks that the allocator or libc allocates inside the allocator have no record either, but the
// program's own code does not free them.
MP_COLD void mp_note_unknown_detoured_block(uintptr_t caller) {
  if (MP_LOAD(expects_every_detoured_block) && !mp_is_built_in_code(caller) &&
      mp_loaded_object_at((const void *)caller).map == _r_debug.r_map && !has_lost_records())
    mp_note_missed_calls();
}

// A calloc that calls our malloc returns the block that this thread has just recorded.
MP_COLD void mp_note_reused_address(uintptr_t address, uintptr_t last_block) {
  const bool is_newest = (uint32_t)last_block == (uint32_t)address;
  if (!(may_record_twice && is_newest))
    mp_note_missed_calls();
}
