#include "types/die_names.h"

#include "types/spelling.h"

#include <string.h>

// Limits for one name, far above what real ones need: scopes, DIEs and bytes.
enum { SCOPE_LIMIT = 64, DIE_LIMIT = 512, TEXT_LIMIT = 16384 };

struct die_names {
  GHashTable *children; // From a DIE's address to a GPtrArray of its children's, which rise.
  GHashTable *typedefs; // From the address of an unnamed type to the name of its first typedef.
  GHashTable *searched; // The scopes whose typedefs are in `typedefs`.
  GHashTable *by_die;   // To a die_name in `by_text`.
  GHashTable *by_text;  // From the compiler's spelling to a die_name.
};

// The state for one name.
struct naming {
  struct die_names *names;
  int budget; // DIEs that may still be read.
  bool is_in_function;
};

struct die_names *die_names_new(void) {
  struct die_names *self = g_new(struct die_names, 1);
  *self = (struct die_names){
      g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
      g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL),
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
  return self;
}

void die_names_free(struct die_names *self) {
  g_hash_table_unref(self->children);
  g_hash_table_unref(self->typedefs);
  g_hash_table_unref(self->searched);
  g_hash_table_unref(self->by_die);
  g_hash_table_unref(self->by_text);
  g_free(self);
}

static const GPtrArray *children_of(struct die_names *self, Dwarf_Die *parent) {
  GPtrArray *list = g_hash_table_lookup(self->children, parent->addr);
  if (list)
    return list;
  g_hash_table_insert(self->children, parent->addr, list = g_ptr_array_new());
  FOR_EACH_CHILD(child, parent)
  g_ptr_array_add(list, child.addr);
  return list;
}

bool die_parent(struct die_names *self, Dwarf_Die *die, Dwarf_Die *parent) {
  Dwarf_Die scope;
  if (!dwarf_diecu(die, &scope, NULL, NULL))
    return false;
  for (int depth = 0; depth < SCOPE_LIMIT; depth++) {
    const GPtrArray *list = children_of(self, &scope);
    size_t low = 0; // Becomes the number of children that begin at or before `die`.
    for (size_t high = list->len; low < high;)
      if (list->pdata[(low + high) / 2] <= die->addr)
        low = (low + high) / 2 + 1;
      else
        high = (low + high) / 2;
    if (!low)
      return false;
    if (list->pdata[low - 1] == die->addr)
      return *parent = scope, true;
    scope = (Dwarf_Die){.addr = list->pdata[low - 1], .cu = scope.cu};
  }
  return false;
}

// The name of the first typedef in `scope` for a type that has no name of its own, or NULL.
static const char *typedef_name(struct die_names *self, Dwarf_Die *type, Dwarf_Die *scope) {
  const GPtrArray *list = children_of(self, scope);
  const bool is_new = g_hash_table_add(self->searched, scope->addr);
  for (size_t index = 0; is_new && index < list->len; index++) {
    Dwarf_Die alias = {.addr = list->pdata[index], .cu = scope->cu}, target;
    if (dwarf_tag(&alias) == DW_TAG_typedef && die_follow(&alias, DW_AT_type, &target) &&
        dwarf_tag(&target) != DW_TAG_typedef && die_peel(&target) &&
        !dwarf_hasattr(&target, DW_AT_name) && !g_hash_table_contains(self->typedefs, target.addr))
      g_hash_table_insert(self->typedefs, target.addr, (char *)dwarf_diename(&alias));
  }
  return g_hash_table_lookup(self->typedefs, type->addr);
}

static void append_type(struct naming *naming, GString *out, Dwarf_Die *type, const char *inner);

// Appends the type of `entity`, declared around `inner`, which is a declarator such as "*[4]".
static void append_type_of(struct naming *naming, GString *out, Dwarf_Die *entity,
                           const char *inner) {
  Dwarf_Die type;
  if (die_follow(entity, DW_AT_type, &type))
    append_type(naming, out, &type, inner);
  else
    g_string_append_printf(out, "void %s", inner);
}

// Appends the template arguments that -gsimple-template-names leaves out of a name. Returns how
// many there are, with the `count` before them.
static int append_arguments(struct naming *naming, GString *out, Dwarf_Die *record, int count) {
  FOR_EACH_CHILD(child, record) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_GNU_template_parameter_pack && --naming->budget > 0)
      count = append_arguments(naming, out, &child, count);
    if (tag != DW_TAG_template_type_parameter && tag != DW_TAG_template_value_parameter)
      continue;
    if (--naming->budget <= 0)
      break;
    g_string_append(out, count++ ? ", " : "<");
    if (tag == DW_TAG_template_type_parameter)
      append_type_of(naming, out, &child, "");
    else
      g_string_append_printf(out, "%ld", (int64_t)die_number(&child, DW_AT_const_value, 0));
  }
  return count;
}

// Appends a name without its scopes.
static void append_own_name(struct naming *naming, GString *out, Dwarf_Die *die, const char *name) {
  g_string_append_len(out, name, out->len < TEXT_LIMIT ? (gssize)strnlen(name, TEXT_LIMIT) : 0);
  if (is_record_tag(dwarf_tag(die)) && !strchr(name, '<') && append_arguments(naming, out, die, 0))
    g_string_append_c(out, '>');
}

// C has no scopes of types, though a compiler may nest their DIEs.
static bool is_in_c(Dwarf_Die *die) {
  enum { LANGUAGE_C17 = 0x2c };
  Dwarf_Die root;
  const int language = dwarf_diecu(die, &root, NULL, NULL) ? dwarf_srclang(&root) : -1;
  return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
         language == DW_LANG_C11 || language == LANGUAGE_C17;
}

// Appends the name of a record, enum or namespace, with its scopes up to a function.
static void append_qualified(struct naming *naming, GString *out, Dwarf_Die die) {
  Dwarf_Die declaration, parent;
  if (--naming->budget <= 0 || !die_peel(&die))
    return;
  if (!die_follow(&die, DW_AT_specification, &declaration))
    declaration = die;
  const int outer = die_parent(naming->names, &declaration, &parent) ? dwarf_tag(&parent) : 0;
  const char *name = dwarf_diename(&die);
  if (dwarf_tag(&die) == DW_TAG_namespace)
    name = name ?: "(anonymous namespace)";
  else if (!name && outer)
    name = typedef_name(naming->names, &die, &parent);
  naming->is_in_function |= outer == DW_TAG_subprogram || outer == DW_TAG_lexical_block;
  if (outer == DW_TAG_namespace || (is_record_tag(outer) && (!name || !is_in_c(&die)))) {
    append_qualified(naming, out, parent);
    g_string_append(out, "::");
  }
  append_own_name(naming, out, &die, name ?: "(anonymous)");
}

// The declarator of a pointer to a member around `inner`. Free it with g_free().
static char *member_pointer(struct naming *naming, Dwarf_Die *type, const char *inner) {
  GString *out = g_string_new(NULL);
  Dwarf_Die class;
  if (die_follow(type, DW_AT_containing_type, &class))
    append_qualified(naming, out, class);
  g_string_append_printf(out, "::*%s", inner);
  return g_string_free(out, FALSE);
}

// Whether a declarator is from member_pointer(). No other begins with a name.
static bool is_member_pointer(const char *declarator) {
  return g_ascii_isalpha(*declarator) || *declarator == '_' ||
         g_str_has_prefix(declarator, "(anonymous");
}

// The declarator of an array or a function around `inner`. Free it with g_free().
static char *suffixed(struct naming *naming, Dwarf_Die *type, const char *inner) {
  GString *out = g_string_new(NULL);
  const bool is_function = dwarf_tag(type) == DW_TAG_subroutine_type;
  const char *separator = "";
  g_string_printf(out,
                  *inner == '*' || *inner == '&' || is_member_pointer(inner) ? "(%s)%s" : "%s%s",
                  inner, is_function ? "(" : "");
  FOR_EACH_CHILD(child, type) {
    if (--naming->budget <= 0)
      break;
    if (dwarf_tag(&child) == DW_TAG_formal_parameter && !dwarf_hasattr(&child, DW_AT_artificial))
      append_type_of(naming, g_string_append(out, separator), &child, ""), separator = ", ";
    else if (!is_function && die_array_length(&child))
      g_string_append_printf(out, "[%lu]", die_array_length(&child));
    else if (!is_function)
      g_string_append(out, "[]");
  }
  return g_string_free(g_string_append(out, is_function ? ")" : ""), FALSE);
}

// The name of a base type. clang calls every complex type just "complex".
static const char *base_name(Dwarf_Die *type) {
  const char *name = dwarf_diename(type) ?: "?";
  const uint64_t part = die_number(type, DW_AT_byte_size, 0) / 2;
  return !g_str_equal(name, "complex") ||
                 die_number(type, DW_AT_encoding, 0) != DW_ATE_complex_float
             ? name
         : part == sizeof(float)  ? "complex float"
         : part == sizeof(double) ? "complex double"
                                  : name;
}

// Appends a type, declared around `inner`. type_spelling() tidies the spaces and the const.
static void append_type(struct naming *naming, GString *out, Dwarf_Die *type, const char *inner) {
  const int tag = dwarf_tag(type);
  g_autofree char *outer = NULL;
  if (--naming->budget <= 0 || strlen(inner) > TEXT_LIMIT)
    return;
  if (is_record_tag(tag) || tag == DW_TAG_enumeration_type)
    append_qualified(naming, out, *type);
  else if (tag == DW_TAG_base_type || tag == DW_TAG_unspecified_type)
    append_own_name(naming, out, type, base_name(type));
  else if (tag == DW_TAG_array_type || tag == DW_TAG_subroutine_type)
    outer = suffixed(naming, type, inner);
  else if (tag == DW_TAG_ptr_to_member_type)
    outer = member_pointer(naming, type, inner);
  else
    outer = g_strconcat(tag == DW_TAG_reference_type                       ? "&"
                        : tag == DW_TAG_rvalue_reference_type              ? "&&"
                        : tag == DW_TAG_pointer_type                       ? "*"
                        : tag == DW_TAG_const_type && strchr("*&", *inner) ? " const "
                                                                           : "",
                        inner, NULL);
  if (outer)
    append_type_of(naming, out, type, outer);
  else
    g_string_append_printf(out, " %s", inner);
}

// Spells the compiler's `text`, and remembers it as the type's name.
static struct die_name remember(const struct naming *naming, Dwarf_Die *type, GString *text) {
  struct die_names *self = naming->names;
  if (naming->is_in_function)
    g_string_prepend(text, "(anonymous namespace)::");
  struct die_name *name = g_hash_table_lookup(self->by_text, text->str);
  if (!name) {
    const bool is_libcxx = g_str_has_prefix(text->str, "std::__1::");
    name = g_new(struct die_name, 1);
    *name = (struct die_name){type_spelling(text->str),
                              is_libcxx || g_str_has_prefix(text->str, "std::__2::") ||
                                      g_str_has_prefix(text->str, "std::__ndk1::")
                                  ? LIBRARY_LIBCXX
                              : g_str_has_prefix(text->str, "std::") ||
                                      g_str_has_prefix(text->str, "__gnu_cxx::")
                                  ? LIBRARY_LIBSTDCXX
                                  : LIBRARY_NONE,
                              strstr(text->str, "(anonymous") || strstr(text->str, ")::"),
                              is_libcxx || g_str_has_prefix(text->str, "std::__cxx11::")};
    g_hash_table_insert(self->by_text, g_strdup(text->str), name);
  }
  g_hash_table_insert(self->by_die, type->addr, name);
  return *name;
}

struct die_name die_name_in(struct die_names *self, Dwarf_Die *type, const char *scope) {
  const struct die_name *known = g_hash_table_lookup(self->by_die, type->addr);
  if (known)
    return *known;
  struct naming naming = {self, DIE_LIMIT, false};
  g_autoptr(GString) text = g_string_new(scope);
  if (scope)
    append_own_name(&naming, text, type, dwarf_diename(type) ?: "(anonymous)");
  else
    append_type(&naming, text, type, "");
  naming.is_in_function &= is_record_tag(dwarf_tag(type));
  return remember(&naming, type, text);
}

struct die_name die_name_of(struct die_names *self, Dwarf_Die *type) {
  return die_name_in(self, type, NULL);
}
