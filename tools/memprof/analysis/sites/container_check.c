#include "analysis/sites/container_check.h"

#include "types/spelling.h"

// The parts of libstdc++ through which a container reaches its allocator. An element's own
// container is always behind some other function, such as std::_Construct.
static const char *const parts[] = {"std::__new_allocator<",
                                    "__gnu_cxx::new_allocator<",
                                    "std::allocator<",
                                    "std::allocator_traits<",
                                    "std::_Vector_base<",
                                    "std::vector<",
                                    "std::_Deque_base<",
                                    "std::deque<",
                                    "std::_List_base<",
                                    "std::list<",
                                    "std::_Fwd_list_base<",
                                    "std::forward_list<",
                                    "std::_Rb_tree<",
                                    "std::_Hashtable<",
                                    "std::__detail::_Hashtable_alloc<",
                                    "std::__allocate_guarded<",
                                    "std::__shared_count<>::__shared_count<"};

// The call's signature, spelled as types are; or "" unless it is of one of the parts.
static const char *signature_of(const struct call *call) {
  for (size_t index = 0; call->full_name && index < G_N_ELEMENTS(parts); index++)
    if (g_str_has_prefix(call->name, parts[index]) && !strstr(call->full_name, "<>::"))
      return type_spelling(call->full_name);
  return "";
}

// Whether the first `length` bytes of `name` are a whole template argument in the signature.
static bool has_argument(const char *signature, const char *name, size_t length) {
  for (const char *at = signature; (at = strpbrk(at, "<,"));) {
    at += 1 + (at[1] == ' ');
    if (!strncmp(at, name, length) && (at[length] == ',' || at[length] == '>'))
      return true;
  }
  return false;
}

// Whether the function is for blocks of this type. A deque also allocates pointers to its elements.
static bool is_for(const char *signature, const struct block_type *type) {
  if (!type->element)
    return strstr(signature, "_Hash");
  const char *name = type->element->name;
  size_t length = strlen(name);
  if (has_argument(signature, name, length))
    return true;
  if (!g_str_has_suffix(name, "*") ||
      !(strstr(signature, "deque<") || strstr(signature, "Deque_base<")))
    return false;
  return has_argument(signature, name, length - 1 - g_str_has_suffix(name, " *"));
}

// Whether a part of the container is for another type than its allocator is. If the allocator's own
// symbol spells the type differently from its DWARF, nothing can be compared. `signatures` is a
// cache by call.
static bool is_contradicted(const struct analysis *analysis, uint32_t stack,
                            const char **signatures) {
  bool is_first = true;
  FOR_EACH_CALL(call, analysis, profile_stack(analysis->profile, stack)) {
    signatures[call] = signatures[call] ?: signature_of(analysis_call(analysis, call));
    if (!*signatures[call])
      return false;
    if (!is_for(signatures[call], analysis->labels[stack].type))
      return !is_first;
    is_first = false;
  }
  return false;
}

void check_containers(struct analysis *analysis) {
  g_autofree const char **signatures = g_new0(const char *, analysis->symbols.calls->len + 1);
  for (uint32_t stack = 0; stack < analysis->profile->stacks->len; stack++)
    if (analysis->labels[stack].type && is_contradicted(analysis, stack, signatures))
      analysis->labels[stack].type = NULL;
}
