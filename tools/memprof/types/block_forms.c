// Turns a type into what a profile carries: a layout, and the form of a block.

#include "types/spelling.h"
#include "types/stored_type.h"

#include <string.h>

// Bases can be exponentially many in corrupt DWARF. Real types stay far below this.
enum { LISTED_LIMIT = 1 << 16 };

struct listing {
  GArray *fields; // Of layout_field.
  int budget;
  bool is_partial;
};

// Lists the members of `type`, which lies at `offset`, and those of its bases.
static void list_fields(struct listing *listing, const struct type *type, uint64_t offset,
                        uint64_t flags) {
  listing->is_partial |= stored(type)->is_partial || type->has_virtual_base || type->is_opaque;
  FOR_EACH_FIELD(field, type) {
    const struct type *own = field->type;
    if (--listing->budget < 0) {
      listing->is_partial = true;
      return;
    }
    if (field->is_base && !own->library && !own->is_opaque) {
      list_fields(listing, own, offset + field->offset, MEMPROF_FIELD_INHERITED);
      continue;
    }
    if (field->is_base && own->size == 1 && !own->field_count)
      continue; // An empty base takes no space.
    const bool is_flexible =
        type->has_flexible_array && !flags && field == type->fields + type->field_count - 1;
    const struct layout_field listed = {field->name
                                            ?: field->is_base ? "(base)"
                                                              : "(anonymous)",
                                        field->is_vtable_pointer        ? "void *"
                                        : field->name || field->is_base ? own->name
                                        : own->kind == TYPE_UNION       ? "union"
                                                                        : "struct",
                                        (offset + field->offset) * 8 + field->first_bit,
                                        field->bit_size ?: own->size * 8,
                                        field->alignment,
                                        flags | (field->is_base ? MEMPROF_FIELD_INHERITED : 0) |
                                            (field->bit_size ? MEMPROF_FIELD_BITS : 0) |
                                            (field->is_vtable_pointer ? MEMPROF_FIELD_VTABLE : 0) |
                                            (is_flexible ? MEMPROF_FIELD_FLEXIBLE : 0)};
    g_array_append_val(listing->fields, listed);
  }
}

const struct type_layout *type_layout(const struct type *type) {
  if (stored(type)->layout)
    return stored(type)->layout;
  g_autoptr(GArray) fields = g_array_new(FALSE, FALSE, sizeof(struct layout_field));
  struct listing listing = {fields, LISTED_LIMIT, false};
  list_fields(&listing, type, 0, 0);
  const struct type_layout layout = {type->name,
                                     type->size,
                                     type->alignment,
                                     (type->kind == TYPE_UNION ? MEMPROF_LAYOUT_UNION : 0) |
                                         (listing.is_partial ? MEMPROF_LAYOUT_PARTIAL : 0) |
                                         (type->library ? MEMPROF_LAYOUT_LIBRARY : 0),
                                     fields->len,
                                     (const struct layout_field *)fields->data};
  return stored(type)->layout = type->size ? layout_intern(&layout) : layout_of_name(type->name);
}

// The types that the standard libraries allocate around an element, which is their first template
// argument. `members` are the names that the element's place has had.
static const struct wrapper {
  const char *template_name;
  enum memprof_type_form form;
  const char *members[2];
} wrappers[] = {
    {"std::_List_node", MEMPROF_FORM_LIST_NODE, {"_M_storage", "_M_data"}},
    {"std::_Fwd_list_node", MEMPROF_FORM_LIST_NODE, {"_M_storage"}},
    {"std::_Rb_tree_node", MEMPROF_FORM_TREE_NODE, {"_M_storage", "_M_value_field"}},
    {"std::__detail::_Hash_node", MEMPROF_FORM_HASH_NODE, {"_M_storage"}},
    {"std::_Sp_counted_ptr_inplace", MEMPROF_FORM_SHARED, {"_M_impl"}},
    {"std::__list_node", MEMPROF_FORM_LIST_NODE, {"__value_"}},
    {"std::__forward_list_node", MEMPROF_FORM_LIST_NODE, {"__value_"}},
    {"std::__tree_node", MEMPROF_FORM_TREE_NODE, {"__value_"}},
    {"std::__hash_node", MEMPROF_FORM_HASH_NODE, {"__value_"}},
    {"std::__shared_ptr_emplace", MEMPROF_FORM_SHARED, {"__storage_"}},
};

// The first template argument in a name, interned; or NULL.
static const char *first_argument(const char *name) {
  const char *start = strchr(name, '<');
  int depth = 0;
  for (const char *at = start; at && *at; at++) {
    depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
    if (!depth || (depth == 1 && *at == ',')) {
      g_autofree char *argument = g_strndup(start + 1, (size_t)(at - start - 1));
      return g_intern_string(argument);
    }
  }
  return NULL;
}

// libc++ wraps a map's pair in a type of its own, whose arguments are the key and the value.
static bool is_pair_wrapper(const char *name) {
  return g_str_has_prefix(name, "std::__value_type<") ||
         g_str_has_prefix(name, "std::__hash_value_type<");
}

// The layout of a wrapper's element. It has only a name if the DWARF lacks the definition.
static const struct type_layout *element_of(const struct type *type) {
  const struct type *element = type_argument(type, 0);
  const char *name = element ? element->name : first_argument(type->name);
  if (!name || !is_pair_wrapper(name))
    return element ? type_layout(element) : name ? layout_of_name(name) : NULL;
  uint64_t offset = 0;
  const struct field *pair = NULL;
  static const char *const members[] = {"__value_", "__cc", "__cc_"};
  for (size_t index = 0;
       index < G_N_ELEMENTS(members) && (!pair || is_pair_wrapper(pair->type->name)); index++)
    pair = type_find_field(index && element ? element : type, members[index], &offset);
  if (pair && !is_pair_wrapper(pair->type->name))
    return type_layout(pair->type);
  const char *key = first_argument(name);
  if (!key)
    return NULL;
  const char *rest = strchr(name, '<') + 1 + strlen(key);
  g_autofree char *spelled = g_strdup_printf(
      g_str_has_suffix(key, "*") ? "std::pair<%sconst%s" : "std::pair<const %s%s", key, rest);
  return layout_of_name(spelled);
}

// Where a wrapper has its element, or 0 if that is unknown.
static uint64_t offset_in(const struct type *type, const struct wrapper *wrapper,
                          const struct type_layout *element) {
  uint64_t offset = 0;
  for (size_t index = 0; index < G_N_ELEMENTS(wrapper->members) && wrapper->members[index];
       index++) {
    const struct field *field = type_find_field(type, wrapper->members[index], &offset);
    if (field)
      return field->type->size == element->size ? offset : 0;
  }
  return 0;
}

// Whether an array of this type is a hash table's buckets.
static bool is_bucket(const struct type *type) {
  return type->kind == TYPE_POINTER &&
         (g_str_equal(type->name, "std::__detail::_Hash_node_base *") ||
          (g_str_has_prefix(type->name, "std::__hash_node_base<") &&
           g_str_has_suffix(type->name, "> *")));
}

const struct block_type *type_as_block(const struct type *type, bool is_array) {
  if (is_bucket(type))
    return block_type_of(MEMPROF_FORM_BUCKETS, NULL, 0);
  for (size_t index = 0; type->library && index < G_N_ELEMENTS(wrappers); index++) {
    const struct wrapper *wrapper = &wrappers[index];
    const struct type_layout *element = g_str_equal(type->template_name, wrapper->template_name) &&
                                                g_str_has_suffix(type->name, ">")
                                            ? element_of(type)
                                            : NULL;
    if (element)
      return block_type_of(wrapper->form, element, offset_in(type, wrapper, element));
  }
  if (type->element && !is_array)
    return block_type_of(MEMPROF_FORM_ARRAY, type_layout(type->element), 0);
  return block_type_of(is_array ? MEMPROF_FORM_ARRAY : MEMPROF_FORM_OBJECT, type_layout(type), 0);
}

const struct block_type *name_as_block(const char *name, bool is_array) {
  // Either library will do, since only the name is looked at.
  struct stored_type named = {.type = {g_str_has_suffix(name, "*") ? TYPE_POINTER : TYPE_STRUCT,
                                       name, without_template_arguments(name), LIBRARY_LIBSTDCXX,
                                       .is_opaque = true}};
  return type_as_block(&named.type, is_array);
}
