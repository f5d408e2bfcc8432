#include "analysis/sites/patterns.h"

#include <string.h>

bool pattern_matches(const char *pattern, const char *text) {
  bool has_wildcard = strpbrk(pattern, "*?");
  for (; text; text = strpbrk(text, "/:"), text = text ? text + 1 : NULL)
    if (has_wildcard ? g_pattern_match_simple(pattern, text) : g_str_equal(pattern, text))
      return true;
  return false;
}

// A name whose angle brackets do not balance, such as operator<, is returned whole.
static char *without_template_arguments(const char *name) {
  char *result = g_strdup(name), *end = result;
  int depth = 0;
  for (const char *at = name; *at && depth >= 0; at++) {
    depth += *at == '<';
    if (!depth)
      *end++ = *at;
    depth -= *at == '>';
  }
  *end = '\0';
  return depth ? memcpy(result, name, strlen(name) + 1) : result;
}

bool function_matches(const char *pattern, const struct call *call) {
  if (pattern_matches(pattern, call->name) ||
      (call->full_name && g_str_equal(pattern, call->full_name)))
    return true;
  if (!strchr(call->name, '<'))
    return false;
  g_autofree char *bare_pattern = without_template_arguments(pattern);
  g_autofree char *bare_name = without_template_arguments(call->name);
  return pattern_matches(bare_pattern, bare_name);
}
