#include "recorder/recorder.h"

MP_THREAD_VARIABLE uint32_t mp_thread_leak_flag_storage;
MP_THREAD_VARIABLE struct mp_range mp_thread_transit_storage;

MP_COLD void mp_recorder_note_loss(uint64_t size, uint64_t weight) {
  struct mp_ledger *ledger = mp_current_ledger();
  if (ledger)
    mp_ledger_note_loss(ledger, size, weight);
}

bool mp_recorder_miss_tally(struct mp_thread *self, uint64_t key, uint64_t bytes) {
  if (key == MP_PAUSED_KEY) {
    mp_scopes_count_paused(self, -(int64_t)bytes);
    return false;
  }
  if (key > self->first_key) {
    mp_ledger_note_loss(self->maker.ledger, 0, 1);
    return true;
  }
  const int64_t before = self->totals->inherited_freed, after = before + (int64_t)bytes;
  MP_STORE(self->totals->inherited_freed, after);
  if (before / MP_LARGEST_GRANT != after / MP_LARGEST_GRANT)
    self->due |= MP_DUE_TO_INHERITED;
  return false;
}

static struct mp_trace without_inner_frames(struct mp_trace trace) {
  size_t count = 0;
  while (count + 1 < trace.depth &&
         mp_recorder_settings.is_left_out(mp_frame_address(trace.frames[count])))
    count++;
  return count ? mp_trace_of((uint64_t *)trace.frames + count, trace.depth - count, trace.flags)
               : trace;
}

uint64_t mp_recorder_walk_to_entry(struct mp_thread *self, struct mp_caller caller,
                                   const struct mp_dead_end *dead_end, enum memprof_maker maker) {
  struct mp_trace trace = (dead_end->worth_adding ? mp_walk_noting_reads : mp_walk)(
      &self->walker, caller, mp_recorder_settings.depth_limit);
  if (maker && !(trace.flags >> MEMPROF_MAKER_SHIFT))
    trace = mp_trace_with_flags(trace, (uint32_t)maker << MEMPROF_MAKER_SHIFT);
  if (MP_UNLIKELY(mp_recorder_settings.is_left_out))
    trace = without_inner_frames(trace);
  const size_t buffer_end = self->maker.buffer.end;
  const struct mp_module *listed = MP_LOAD(self->maker.ledger->last_listed);
  const mp_ref entry = mp_stack_entry_for(&self->maker, &trace, mp_recorder_settings.stack_limit);
  if (MP_UNLIKELY(listed != MP_LOAD(self->maker.ledger->last_listed)) &&
      mp_recorder_settings.on_new_module)
    for (size_t index = 0; index < trace.depth; index++)
      mp_recorder_settings.on_new_module(mp_frame_address(trace.frames[index]));
  if (MP_UNLIKELY(!MP_LOAD(self->maker.ledger->has_recorded) ||
                  self->maker.buffer.end != buffer_end)) {
    MP_STORE(self->maker.ledger->has_recorded, true);
    self->due |= MP_DUE_TO_NEW_STACKS;
  }
  if (MP_UNLIKELY(!entry))
    return MP_NO_STACK_ENTRY;
  if (dead_end->worth_adding && entry != self->maker.ledger->last_resort)
    mp_remembered_add(&self->remembered, dead_end, &self->walker,
                      (void *)(self->first_key + entry));
  return self->first_key + entry;
}
