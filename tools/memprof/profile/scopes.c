#include "profile/scopes.h"

#include "profile/profile.h"

#include <string.h>

// A scope's frame has this bit and the scope's number. The frames of labels and processes have the
// two bits above it, and no code has such an address.
#define SCOPE_BIT (UINT64_C(1) << 61)

static void clear_scope(void *pointer) {
  struct named_scope *scope = pointer;
  g_free(scope->name);
  g_clear_pointer(&scope->shares, g_array_unref);
}

// Names are untrusted, and texts that collide in GLib's hash are easy to make.
static guint hash_name(const void *name) { return (guint)hash_text(0, name); }

struct scopes scopes_new(void) {
  const struct scopes scopes = {g_array_new(FALSE, FALSE, sizeof(struct named_scope)),
                                g_array_new(FALSE, FALSE, sizeof(struct scope_path)),
                                .numbers_by_name = g_hash_table_new(hash_name, g_str_equal)};
  g_array_set_clear_func(scopes.list, clear_scope);
  return scopes;
}

void scopes_clear(struct scopes *scopes) {
  g_hash_table_unref(scopes->numbers_by_name);
  g_array_unref(scopes->list);
  g_array_unref(scopes->paths);
  index_clear(&scopes->path_index);
}

uint32_t scopes_add_name(struct scopes *scopes, const char *name) {
  void *number;
  if (g_hash_table_lookup_extended(scopes->numbers_by_name, name, NULL, &number))
    return GPOINTER_TO_UINT(number);
  const struct named_scope scope = {.name = g_strdup(name)};
  g_hash_table_insert(scopes->numbers_by_name, scope.name, GUINT_TO_POINTER(scopes->list->len));
  return g_array_append_val(scopes->list, scope)->len - 1;
}

uint32_t scopes_add_path(struct scopes *scopes, struct scope_path path) {
  return index_intern(&scopes->path_index, scopes->paths, &path, sizeof path) + 1;
}

bool scope_matches(char *const *patterns, const char *name) {
  for (; *patterns; patterns++)
    if (strpbrk(*patterns, "*?") ? g_pattern_match_simple(*patterns, name)
                                 : g_str_equal(*patterns, name))
      return true;
  return false;
}

const char *stack_scope_name(const struct profile *profile, uint32_t stack) {
  const struct scope_path *path =
      scope_path_at(&profile->scopes, profile_stack(profile, stack)->scope_path);
  return path ? scope_at(&profile->scopes, path->scope)->name : NULL;
}

uint64_t hash_scope_path(uint64_t hash, const struct scopes *scopes, uint32_t path) {
  FOR_EACH_STEP_OF(step, scopes, path) {
    hash = hash_text(hash_add(hash, 1 + step->is_copy), scope_at(scopes, step->scope)->name);
  }
  return hash;
}

void profile_add_scope_frames(struct profile *profile) {
  GArray *frames = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), 1);
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    struct stack *stack = profile_stack(profile, number);
    const uint32_t *old = profile_frames_of(profile, stack), first = frames->len,
                   outer = profile->options.processes && stack->depth; // The process stays last.
    g_array_append_vals(frames, old, stack->depth - outer);
    FOR_EACH_STEP_OF(step, &profile->scopes, stack->scope_path) {
      const uint32_t frame =
          profile_add_frame(profile, (struct frame){NULL, SCOPE_BIT + step->scope});
      g_array_append_val(frames, frame);
    }
    g_array_append_vals(frames, old + stack->depth - outer, outer);
    stack->first_frame = first;
    stack->depth = (uint16_t)(frames->len - first);
  }
  g_array_unref(profile->stack_frames);
  profile->stack_frames = frames;
  profile->scopes.has_frames = true;
}

const char *scope_of_frame(const struct profile *profile, uint32_t number) {
  const struct frame *frame = profile_frame(profile, number);
  return profile->scopes.has_frames && !frame->module &&
                 frame->address - SCOPE_BIT < profile->scopes.list->len
             ? scope_at(&profile->scopes, frame->address - SCOPE_BIT)->name
             : NULL;
}
