#include "analysis/sites/named_frames.h"

// In a program, a function that is further away than this would merge unrelated sites, and so would
// main(). In a library, even a distant one is the function that the program has asked for.
enum { MOST_UNNAMED_CALLS = 6 };

uint32_t nearest_named_call(const struct analysis *analysis, const struct stack *stack,
                            uint32_t innermost) {
  const struct call *first = analysis_call(analysis, innermost);
  const struct module *module = profile_frame(analysis->profile, first->frame)->module;
  if (first->full_name || first->is_label || !module)
    return innermost;
  const unsigned origin = analysis->call_roles[innermost].origin;
  uint32_t unnamed = innermost; // The first call outside the wrappers that have been passed.
  size_t passed = 0;
  bool follows_wrapper = false;
  FOR_EACH_CALL(number, analysis, stack) {
    const struct call *call = analysis_call(analysis, number);
    if (!passed && number != innermost)
      continue;
    if (call->module != first->module || g_str_equal(call->name, "main"))
      return unnamed;
    if (analysis->call_roles[number].origin < origin) {
      follows_wrapper |= call->full_name != NULL;
      continue;
    }
    if (call->full_name)
      return number;
    if (follows_wrapper)
      unnamed = number, passed = 0, follows_wrapper = false;
    if (++passed > MOST_UNNAMED_CALLS && module->is_program)
      return unnamed;
  }
  return unnamed;
}
