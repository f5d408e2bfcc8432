#include "profile/holders.h"

#include "profile/raw_parts.h"
#include "support/units.h"

struct query {
  const struct profile *profile;
  const struct holder_row *holder;
};

static bool is_holder(const void *wanted, uint32_t number) {
  const struct query *query = wanted;
  const struct holder_row *known = profile_holder(query->profile, number), *other = query->holder;
  return known->kind == other->kind && known->parent == other->parent &&
         known->subject == other->subject && known->address == other->address &&
         known->span == other->span;
}

static bool fits_its_parent(const struct profile *profile, const struct holder_row *holder) {
  const struct holder_row *parent =
      holder->parent ? profile_holder(profile, holder->parent - 1) : NULL;
  if (is_root(holder) || holder->kind == MEMPROF_HOLDER_DROPPED)
    return !parent;
  return parent && (is_lost(holder) ? parent->kind == MEMPROF_HOLDER_DROPPED : !is_lost(parent));
}

uint32_t profile_add_holder(struct profile *profile, struct holder_row holder) {
  if (!fits_its_parent(profile, &holder))
    return 0;
  const uint64_t hash =
      hash_add(hash_add(hash_add(holder.kind + 1, holder.parent), holder.subject), holder.address);
  const uint32_t number = index_find_or_add(&profile->holder_index, hash_add(hash, holder.span),
                                            is_holder, &(struct query){profile, &holder});
  if (number == profile->holders->len) {
    g_array_append_val(profile->holders, holder);
  } else {
    struct holder_row *known = profile_holder(profile, number);
    known->bytes = saturating_add(known->bytes, holder.bytes);
    known->blocks = saturating_add(known->blocks, holder.blocks);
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
  return profile_add_stack(profile, frames, depth, MEMPROF_STACK_TOO_MANY, stack->thread_name);
}
