#include "hints/sampled_index.h"

#include "hints/callers.h"
#include "hints/idle_rule.h"
#include "hints/profdata.h"

#include <dwarf.h>
#include <unistd.h>

#define REBUILD "build it with clang and -g, or -gmlt -fdebug-info-for-profiling, and profile again"

// What the debug information says of a frame. Only the last is enough for the compiler.
enum description { UNEXAMINED, UNDESCRIBED, BY_OTHER_COMPILER, DESCRIBED };

// clang knows a call by its function, its column, and its line's distance from the function's first
// line. Line tables alone lack that first line.
static enum description describe_frame(struct debug_info *info, uint64_t address) {
  g_autoptr(GArray) scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
  debug_info_scopes(info, address, scopes);
  Dwarf_Attribute attribute;
  Dwarf_Die unit, *innermost = (Dwarf_Die *)scopes->data;
  if (!scopes->len || !dwarf_diecu(innermost, &unit, NULL, NULL))
    return UNDESCRIBED;
  if (!strstr(dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute)) ?: "clang", "clang"))
    return BY_OTHER_COMPILER;
  return dwarf_attr_integrate(&innermost[scopes->len - 1], DW_AT_decl_line, &attribute) ||
                 dwarf_attr_integrate(&innermost[scopes->len - 1], DW_AT_artificial, &attribute) ||
                 dwarf_attr_integrate(&innermost[scopes->len - 1], DW_AT_linkage_name, &attribute)
             ? DESCRIBED
             : UNDESCRIBED;
}

// llvm-profdata drops a frame that has no debug information, so that different stacks would look
// alike. This makes each stack not cold that has such a frame of the module inside a described one.
// Returns the best description of any frame.
static enum description demote_undescribed(struct profile *profile, const struct module *module,
                                           struct debug_info *info) {
  g_autofree uint8_t *descriptions = g_new0(uint8_t, profile->frames->len + 1);
  enum description best = UNEXAMINED;
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    const struct stack *stack = profile_stack(profile, number);
    bool has_gap = false;
    for (size_t depth = 0; MEASURE(profile, number, mib.alloc_count) && depth < stack->depth;
         depth++) {
      const uint32_t frame = profile_frames_of(profile, stack)[depth];
      if (profile_frame(profile, frame)->module != module)
        continue;
      if (!descriptions[frame])
        descriptions[frame] = describe_frame(info, profile_frame(profile, frame)->address);
      best = MAX(best, descriptions[frame]);
      has_gap |= descriptions[frame] != DESCRIBED;
      if (has_gap && descriptions[frame] == DESCRIBED)
        set_coldness(profile, number, false);
    }
  }
  return best;
}

// ThinLTO restores a frame that a tail call has removed, and hints that function for all its
// callers, which no guard can prevent. This makes each stack not cold on which that could happen.
static void demote_tail_calls(struct profile *profile, const struct module *module,
                              const struct callers *callers) {
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    const struct stack *stack = profile_stack(profile, number);
    const uint32_t *frames = profile_frames_of(profile, stack);
    for (size_t depth = 1; depth < stack->depth && is_derived_cold(profile, number); depth++) {
      const struct frame *inner = profile_frame(profile, frames[depth - 1]),
                         *outer = profile_frame(profile, frames[depth]);
      if (inner->module == module && outer->module == module &&
          may_hide_shared_function(callers, inner->address, outer->address))
        set_coldness(profile, number, false);
    }
  }
}

// Appends the guard for a cold stack, if it needs one. `frames` has its lines, innermost first.
static void add_guard(GString *text, const GPtrArray *frames, const struct callers *callers) {
  size_t shared = frames->len;
  for (; shared; shared--) {
    const uint64_t guid = g_ascii_strtoull(strchr(frames->pdata[shared - 1], ':') + 1, NULL, 0);
    // A guard that has all the frames and one more keeps the stack from being cold at all.
    if (!(shared == frames->len ? is_outermost : has_one_caller)(callers, guid))
      break;
  }
  if (!shared)
    return;
  g_string_append(text, "      - Callstack:\n");
  for (size_t index = 0; index < shared; index++)
    g_string_append_printf(text, "%s\n", (const char *)frames->pdata[index]);
  g_string_append_printf(text,
                         "          - { Function: memprof.unsampled, LineOffset: 0, Column: 0, "
                         "IsInlineFrame: false }\n"
                         "        MemInfoBlock:\n"
                         "          AllocCount: 1\n"
                         "          TotalSize: 1\n"
                         "          TotalLifetime: 0\n"
                         "          TotalLifetimeAccessDensity: %d\n",
                         MEMPROF_UNCOUNTED_LIFETIME_DENSITY);
}

// Returns llvm-profdata's YAML form of an index, with a guard after each cold stack that needs one.
// Changes `shown`. If `callers` is NULL, it only checks the index.
static GString *with_guards(char *shown, const struct callers *callers, const char *binary,
                            GError **error) {
  g_autoptr(GString) text = g_string_new(NULL);
  g_autoptr(GPtrArray) frames = g_ptr_array_new();
  size_t begun = 0, ended = 0;
  bool has_columns = false;
  for (char *line; (line = strsep(&shown, "\n"));) {
    g_string_append_c(g_string_append(text, line), '\n');
    const char *word = line + strspn(line, " ");
    if (g_str_equal(line, "      - Callstack:")) {
      begun++;
      g_ptr_array_set_size(frames, 0);
    } else if (begun > ended && g_str_has_prefix(word, "- { Function:")) {
      g_ptr_array_add(frames, line);
      has_columns |= !strstr(word, "Column: 0,");
    } else if (g_str_has_prefix(word, "TotalLifetimeAccessDensity:") && frames->len) {
      ended++;
      if (callers && g_str_has_suffix(word, " 0"))
        add_guard(text, frames, callers);
    }
  }
  if (!begun || begun != ended)
    return FAILURE_WITH(NULL, error, "llvm-profdata shows the profile of %s in an unknown form",
                        binary);
  if (!has_columns)
    return FAILURE_WITH(NULL, error,
                        "%s: its line tables have no columns, by which clang finds calls; build it "
                        "without -gno-column-info, and profile again",
                        binary);
  return g_steal_pointer(&text);
}

// make_sampled_index(), once the debug information is open.
static bool make_index(const char *indexer, struct profile *profile, const struct module *module,
                       const struct located *found, bool trusts_samples, struct debug_info *info,
                       const char *index, GError **error) {
  g_autofree char *binary = g_canonicalize_filename((found->debug ?: found->binary)->path, NULL);
  if (!*module->build_id)
    return FAILURE(error, "%s: has no build id; link it with -Wl,--build-id, and profile again",
                   binary);
  if (!debug_info_dwarf(info))
    return FAILURE(
        error, "%s: has no debug information; give the unstripped file with --binary, or " REBUILD,
        binary);
  const enum description best = demote_undescribed(profile, module, info);
  if (best != DESCRIBED)
    return FAILURE(
        error, "%s: %s", binary,
        best == UNEXAMINED
            ? "is on no sampled stack; lower --sample, or choose another with --binary"
        : best == BY_OTHER_COMPILER
            ? "was not compiled by clang, and other compilers place calls differently; " REBUILD
            : "its debug information lacks the first lines of functions, by which clang finds "
              "calls; " REBUILD);
  g_autoptr(owned_callers) callers = trusts_samples ? NULL : callers_new(found->binary, info);
  if (callers)
    demote_tail_calls(profile, module, callers);
  g_autofree char *unguarded = g_strdup_printf("%s.%08x.unguarded", index, g_random_int());
  g_autoptr(GBytes) raw = stretched_profile(profile, 1, error);
  g_autofree char *shown = raw && run_indexer(indexer, binary, raw, unguarded, error)
                               ? show_index(indexer, unguarded, error)
                               : NULL;
  unlink(unguarded);
  if (!shown)
    return false;
  GString *text = with_guards(shown, callers, binary, error);
  g_autoptr(GBytes) guarded = text ? g_string_free_to_bytes(text) : NULL;
  return guarded && run_indexer(indexer, NULL, guarded, index, error);
}

bool make_sampled_index(const char *indexer, struct profile *profile, const struct module *module,
                        const struct located *found, bool trusts_samples, const char *index,
                        GError **error) {
  struct debug_info *info = debug_info_open(found);
  const bool is_made =
      make_index(indexer, profile, module, found, trusts_samples, info, index, error);
  debug_info_close(info);
  return is_made;
}
