#include "profile/retainers.h"

#include "profile/raw_parts.h"
#include "support/units.h"

static bool fits_its_parent(const struct profile *profile, const struct retainer *retainer) {
  const struct retainer *parent =
      retainer->parent ? profile_retainer(profile, retainer->parent - 1) : NULL;
  if (is_root(retainer) || retainer->kind == MEMPROF_HOLDER_DROPPED)
    return !parent;
  return parent && (is_lost(retainer) ? parent->kind == MEMPROF_HOLDER_DROPPED : !is_lost(parent));
}

uint32_t profile_add_retainer(struct profile *profile, struct retainer retainer) {
  if (!fits_its_parent(profile, &retainer))
    return 0;
  const uint32_t count = profile->retainers->len;
  const uint32_t number = index_intern(&profile->retainer_index, profile->retainers, &retainer,
                                       offsetof(struct retainer, whole));
  if (number < count) {
    struct retainer *known = profile_retainer(profile, number);
    add_to(&known->bytes, retainer.bytes);
    add_to(&known->blocks, retainer.blocks);
    add_to(&known->crash_bytes, retainer.crash_bytes);
    add_to(&known->crash_blocks, retainer.crash_blocks);
  }
  return number + 1;
}

uint32_t profile_add_cut_stack(struct profile *profile, uint32_t number, size_t depth) {
  const struct stack *stack = profile_stack(profile, number);
  uint32_t frames[RAW_DEPTH_LIMIT + 1];
  depth = MIN(depth, stack->depth);
  memcpy(frames, profile_frames_of(profile, stack), depth * sizeof *frames);
  if (profile->options.processes && depth < stack->depth)
    frames[depth++] = profile_frames_of(profile, stack)[stack->depth - 1];
  return profile_add_scoped_stack(profile, frames, depth, MEMPROF_STACK_TOO_MANY,
                                  stack->thread_name, stack->scope_path);
}

void retainers_finish(struct profile *profile) {
  const bool were_crashes_intended =
      profile->run.completion == MEMPROF_COMPLETED && !profile->options.wanted_processes;
  for (size_t number = 0; number < profile->retainers->len; number++) {
    struct retainer *retainer = profile_retainer(profile, number);
    if (were_crashes_intended) {
      add_to(&profile->lost_in_death_tests, retainer->crash_bytes);
      retainer->bytes -= retainer->crash_bytes;
      retainer->blocks -= retainer->crash_blocks;
    }
    if (retainer->blocks)
      *(is_lost(retainer) ? &profile->has_lost_blocks : &profile->has_reachable_blocks) = true;
  }
}
