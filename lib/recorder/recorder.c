#include "recorder/recorder.h"

#include "common/bytes.h"
#include "recorder/timeline.h"

struct mp_depot mp_depot;
struct mp_losses mp_losses;

MP_COLD void mp_recorder_note_loss(uint64_t size, uint64_t weight) {
  MP_FETCH_ADD(mp_losses.blocks, weight);
  MP_FETCH_ADD(mp_losses.bytes, size * weight);
}

struct mp_site *mp_recorder_walk_to_site(struct mp_thread *self, struct mp_caller caller,
                                         const struct mp_dead_end *dead_end) {
  struct mp_trace trace = (dead_end->worth_adding ? mp_walk_noting_reads : mp_walk)(
      &self->walker, caller, mp_recorder_settings.depth_limit);
  struct mp_site *site = mp_site_of_trace(&self->sites, &trace);
  if (MP_UNLIKELY(!site)) {
    struct mp_stack *stack = mp_depot_intern(&mp_depot, &self->arena, &trace);
    site = stack ? mp_site_create(&self->sites, &self->arena, stack, self->identity) : NULL;
    if (!site)
      return &mp_unrecorded_site;
  }
  if (dead_end->worth_adding)
    mp_remembered_add(&self->remembered, dead_end, &self->walker, site);
  return site;
}

struct mp_site *mp_recorder_own_site(struct mp_thread *self, const struct mp_site *site) {
  if (site->owner < mp_first_identity)
    return NULL;
  struct mp_site *own = mp_site_of_stack(&self->sites, site->stack);
  if (MP_UNLIKELY(!own) &&
      !(own = mp_site_create(&self->sites, &self->arena, site->stack, self->identity)))
    mp_recorder_note_loss(0, 1);
  return own;
}

void mp_recorder_after_fork(void) {
  mp_store_after_fork();
  mp_threads_after_fork();
  mp_timeline_clear();
  mp_fill(&mp_depot, 0, sizeof mp_depot);
  mp_level = (struct mp_level){0};
  mp_losses = (struct mp_losses){0};
  mp_clock_start();
}
