#include "analysis/sites/function_frames.h"

#include "analysis/sites/patterns.h"
#include "profile/symbol_table.h"

static bool has_suffix_of(const char *file, const char *const *suffixes) {
  const char *dot = file ? strrchr(file, '.') : NULL;
  return dot && g_strv_contains(suffixes, dot + 1);
}

static bool is_c(const char *file) { return has_suffix_of(file, (const char *[]){"c", NULL}); }

static bool is_compilation_unit(const char *file) {
  return has_suffix_of(file, (const char *[]){"c", "cc", "cpp", "cxx", "c++", "C", NULL});
}

static const struct call *outermost_call(const struct analysis *analysis, uint32_t frame) {
  const struct call_range range = analysis->symbols.calls_of_frame[frame];
  return analysis_call(analysis, range.first + range.count - 1);
}

// With line tables alone, an inlined function may have neither a linkage name nor its scope. Its
// first line is then unknown too.
static bool has_bare_name(const struct analysis *analysis, const struct call *call) {
  return call->is_inlined && call->full_name && !call->function_line &&
         !strstr(call->full_name, "::") && !g_str_has_suffix(call->full_name, ")") &&
         !is_c(outermost_call(analysis, call->frame)->file);
}

// Whether the pattern would match with some scope in front of the name.
static bool could_match(const char *pattern, const struct call *call, enum origin origin) {
  const char *separator = g_strrstr(pattern, "::"), *star = strrchr(pattern, '*');
  if (origin <= ORIGIN_RUNTIME && !g_str_has_prefix(pattern, "std::") && *pattern != '_')
    return false;
  if (separator && function_matches(separator + 2, call))
    return true;
  return star && (!separator || star > separator) && function_matches(star, call);
}

// Whether functions may have been inlined at this frame without our knowing. Seeing a function
// elsewhere with a frame of its own does not rule that out.
static bool lacks_inlined_calls(const struct analysis *analysis, uint32_t number) {
  const struct frame *frame = profile_frame(analysis->profile, number);
  if (!frame->module)
    return false;
  const struct naming *naming = symbol_table_find(analysis->profile->symbol_table, frame->module,
                                                  (struct name_key){frame->address, 0});
  const struct call *outermost = outermost_call(analysis, number);
  return !naming || naming->source < MEMPROF_NAMED_BY_DWARF || !outermost->file ||
         !analysis_call(analysis, analysis->symbols.calls_of_frame[number].first)->full_name;
}

// Whether the user's own binaries have the function. If so, it is not sought in the shell, make or
// ctest that started them.
static bool is_in_users_code(const struct analysis *analysis, const char *pattern) {
  FOR_EACH_IN(analysis->symbols.calls, call, call) {
    if (!is_system_path(call->module) && function_matches(pattern, call))
      return true;
  }
  return modules_have_function(analysis->profile, &analysis->options->places, is_system_path,
                               function_matches, pattern);
}

static bool is_defined_in_compilation_unit(const char *pattern, const struct call *call) {
  return is_compilation_unit(call->file) && function_matches(pattern, call);
}

static bool has_system_program(const struct profile *profile) {
  for (size_t number = 0; number < profile->modules->len; number++) {
    const struct module *module = profile->modules->pdata[number];
    if (module->is_program && is_system_path(module->path))
      return true;
  }
  return false;
}

uint8_t *frames_in_function(const struct analysis *analysis, const char *pattern) {
  const struct profile *profile = analysis->profile;
  uint8_t *members = g_new0(uint8_t, profile->frames->len + 1);
  g_autoptr(GHashTable) its_modules = g_hash_table_new(NULL, NULL);
  const bool is_one_name = !strpbrk(pattern, "*?");
  // Whether the pattern names one function that no other compilation unit can inline.
  bool is_confined = false;
  FOR_EACH_IN(analysis->symbols.calls, call, call) {
    if (function_matches(pattern, call)) {
      members[call->frame] = INSIDE;
      g_hash_table_add(its_modules, (char *)call->module);
      is_confined |= is_one_name && is_compilation_unit(call->file) &&
                     !lacks_inlined_calls(analysis, call->frame);
    } else if (!members[call->frame] && has_bare_name(analysis, call) &&
               could_match(pattern, call, origin_of(call, &analysis->symbols))) {
      members[call->frame] = MAYBE_BY_BARE_NAME;
    }
  }
  if (is_one_name && !g_hash_table_size(its_modules)) // No stack shows where it is defined.
    is_confined = modules_have_function(profile, &analysis->options->places, is_system_path,
                                        is_defined_in_compilation_unit, pattern);
  const bool may_be_in_any_program =
      !is_confined && !(has_system_program(profile) && is_in_users_code(analysis, pattern));
  for (uint32_t frame = 0; !is_confined && frame < profile->frames->len; frame++) {
    if (members[frame] || !lacks_inlined_calls(analysis, frame))
      continue;
    const struct call *call = outermost_call(analysis, frame);
    const struct module *module = profile_frame(profile, frame)->module;
    const enum origin origin = origin_of(call, &analysis->symbols);
    if (origin == ORIGIN_USER ||
        (origin == ORIGIN_SYSTEM && ((module->is_program && may_be_in_any_program) ||
                                     g_hash_table_contains(its_modules, call->module))))
      members[frame] = MAYBE_INLINED;
  }
  return members;
}
