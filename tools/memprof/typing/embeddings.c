#include "typing/embeddings.h"

#include <dwarf.h>
#include <string.h>

// Each embedding is tried on each block that a pointer to its inner type leads to. A type with more
// is too common to tell anything.
enum { EMBEDDING_LIMIT = 1024 };
enum { TYPEDEF_LIMIT = 16 }; // Ends a cycle of typedefs.

struct outer_entry {
  struct type_module *module;
  Dwarf_Die entry;
};

struct embedding_index {
  GHashTable *seen;       // Hashes of the structs so far, which each unit repeats.
  GHashTable *by_inner;   // From hash_of_name() to an array of outer_entry.
  GHashTable *results;    // From a type to an array of embedding, or to NULL.
  GHashTable *by_head;    // From hash_of_head() to an array of outer_entry.
  GHashTable *extensions; // From a type to an array of embedding.
};

static void free_array(void *array) {
  if (array)
    g_array_unref(array);
}

struct embedding_index *embedding_index_new(void) {
  struct embedding_index *self = g_new(struct embedding_index, 1);
  *self = (struct embedding_index){g_hash_table_new(NULL, NULL),
                                   g_hash_table_new_full(NULL, NULL, NULL, free_array),
                                   g_hash_table_new_full(NULL, NULL, NULL, free_array),
                                   g_hash_table_new_full(NULL, NULL, NULL, free_array),
                                   g_hash_table_new_full(NULL, NULL, NULL, free_array)};
  return self;
}

void embedding_index_free(struct embedding_index *self) {
  g_hash_table_unref(self->seen);
  g_hash_table_unref(self->by_inner);
  g_hash_table_unref(self->results);
  g_hash_table_unref(self->by_head);
  g_hash_table_unref(self->extensions);
  g_free(self);
}

// A hash of the identifier before any template arguments.
static void *hash_of_name(const char *name) {
  size_t hash = 1;
  for (; *name && *name != '<'; name++)
    hash = hash * 33 + (uint8_t)*name;
  return GSIZE_TO_POINTER(hash);
}

// A hash of the names of a struct's first member, and of its second unless that is NULL.
static void *hash_of_head(const char *first, const char *second) {
  return GSIZE_TO_POINTER((size_t)g_str_hash(first) << 32 | (second ? g_str_hash(second) : 0));
}

// Appends the struct to the table's list for `key`, unless it is already the last there.
static void add_entry(GHashTable *table, void *key, struct outer_entry outer) {
  GArray *list = g_hash_table_lookup(table, key);
  if (!list)
    g_hash_table_insert(table, key, list = g_array_new(FALSE, FALSE, sizeof(struct outer_entry)));
  if (!list->len ||
      g_array_index(list, struct outer_entry, list->len - 1).entry.addr != outer.entry.addr)
    g_array_append_val(list, outer);
}

// Replaces an entry by its type. Returns false if it has none.
static bool step_to_type(Dwarf_Die *entry) {
  Dwarf_Attribute attribute;
  return dwarf_formref_die(dwarf_attr(entry, DW_AT_type, &attribute), entry);
}

static bool is_struct(int tag) { return tag == DW_TAG_structure_type || tag == DW_TAG_class_type; }

// The name of a member's struct, or of the last typedef if the struct has none. NULL if the member
// is no struct.
static const char *struct_name_of(Dwarf_Die member) {
  const char *name = NULL;
  for (int step = 0; step < TYPEDEF_LIMIT && step_to_type(&member); step++) {
    const int tag = dwarf_tag(&member);
    if (!is_struct(tag) && tag != DW_TAG_typedef && tag != DW_TAG_const_type &&
        tag != DW_TAG_volatile_type)
      return NULL;
    name = dwarf_diename(&member) ?: name;
    if (is_struct(tag))
      return name;
  }
  return NULL;
}

void embedding_index_add(struct embedding_index *self, struct type_module *module,
                         Dwarf_Die *entry) {
  Dwarf_Die body = *entry, member;
  const char *name = dwarf_diename(entry);
  if (!name || (dwarf_tag(entry) == DW_TAG_typedef &&
                (!step_to_type(&body) || !is_struct(dwarf_tag(&body)) || dwarf_diename(&body))))
    return;
  int line = 0;
  dwarf_decl_line(entry, &line);
  const int size = dwarf_bytesize(&body);
  const size_t identity =
      ((size_t)g_str_hash(name) << 32 | (uint32_t)size) * 1000003 + (size_t)line;
  if (size <= 0 || !g_hash_table_add(self->seen, GSIZE_TO_POINTER(identity)))
    return;
  g_hash_table_remove_all(self->results);
  g_hash_table_remove_all(self->extensions);
  const struct outer_entry outer = {module, *entry};
  const char *head[2];
  size_t members = 0;
  for (int status = dwarf_child(&body, &member); !status;
       status = dwarf_siblingof(&member, &member)) {
    const int tag = dwarf_tag(&member);
    const char *inner =
        tag == DW_TAG_member || tag == DW_TAG_inheritance ? struct_name_of(member) : NULL;
    if (inner)
      add_entry(self->by_inner, hash_of_name(inner), outer);
    if (tag == DW_TAG_member && members < G_N_ELEMENTS(head))
      head[members++] = dwarf_diename(&member) ?: "";
  }
  if (members == G_N_ELEMENTS(head)) {
    add_entry(self->by_head, hash_of_head(head[0], NULL), outer);
    add_entry(self->by_head, hash_of_head(head[0], head[1]), outer);
  }
}

static bool is_listed(const GArray *list, struct embedding wanted) {
  for (size_t index = 0; index < list->len; index++)
    if (!memcmp(&g_array_index(list, struct embedding, index), &wanted, sizeof wanted))
      return true;
  return false;
}

// Appends the structs that have `inner.outer` as a direct member. Returns false if they are too
// many.
static bool add_outer_structs(struct embedding_index *self, struct embedding inner, GArray *list) {
  const char *name = inner.outer->template_name, *colon = strrchr(name, ':');
  const GArray *entries =
      g_hash_table_lookup(self->by_inner, hash_of_name(colon ? colon + 1 : name));
  if (entries && entries->len > EMBEDDING_LIMIT)
    return false;
  for (size_t index = 0; entries && index < entries->len; index++) {
    struct outer_entry *entry = &g_array_index(entries, struct outer_entry, index);
    const struct type *outer = type_of_die(entry->module, &entry->entry);
    if (!outer)
      continue;
    FOR_EACH_FIELD(field, outer) {
      const struct embedding found = {outer, field->offset + inner.offset};
      if (field->type == inner.outer && list->len <= EMBEDDING_LIMIT && !is_listed(list, found))
        g_array_append_val(list, found);
    }
  }
  return list->len <= EMBEDDING_LIMIT;
}

static int compare_offsets(const void *first, const void *second) {
  const uint64_t left = ((const struct embedding *)first)->offset,
                 right = ((const struct embedding *)second)->offset;
  return (left > right) - (left < right);
}

// Whether the struct has nothing but one member of its own size.
static bool is_wrapper(const struct type *type) {
  FOR_EACH_FIELD(field, type) {
    if (field->type->kind == TYPE_STRUCT && field->type->size == type->size)
      return true;
  }
  return false;
}

// A breadth-first search outwards from `inner`.
static GArray *find_embeddings(struct embedding_index *self, const struct type *inner) {
  g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct embedding));
  g_array_append_vals(all, &(struct embedding){inner, 0}, 1);
  for (size_t index = 0; index < all->len; index++)
    if (!add_outer_structs(self, g_array_index(all, struct embedding, index), all))
      return NULL;
  GArray *kept = g_array_new(FALSE, FALSE, sizeof(struct embedding));
  for (size_t index = 1; index < all->len; index++)
    if (!is_wrapper(g_array_index(all, struct embedding, index).outer))
      g_array_append_val(kept, g_array_index(all, struct embedding, index));
  g_array_sort(kept, compare_offsets);
  return kept;
}

// Whether `outer` has the members of `head`, and then more.
static bool extends(const struct type *outer, const struct type *head) {
  if (outer->size <= head->size || outer->field_count <= head->field_count)
    return false;
  FOR_EACH_FIELD(field, head) {
    const struct field *other = &outer->fields[field - head->fields];
    if (g_strcmp0(field->name, other->name) || field->offset != other->offset ||
        field->type->size != other->type->size || field->type->kind != other->type->kind)
      return false;
  }
  return true;
}

const GArray *extensions_of(struct embedding_index *self, const struct type *head) {
  GArray *found = g_hash_table_lookup(self->extensions, head);
  if (found)
    return found;
  found = g_array_new(FALSE, FALSE, sizeof(struct embedding));
  g_hash_table_insert(self->extensions, (void *)head, found);
  if (!head->field_count || !head->fields->name || head->is_polymorphic || head->library)
    return found;
  const char *second = head->field_count > 1 ? head->fields[1].name ?: "" : NULL;
  const GArray *entries =
      g_hash_table_lookup(self->by_head, hash_of_head(head->fields->name, second));
  for (size_t index = 0; entries && index < MIN(entries->len, EMBEDDING_LIMIT); index++) {
    struct outer_entry *entry = &g_array_index(entries, struct outer_entry, index);
    const struct embedding each = {type_of_die(entry->module, &entry->entry), 0};
    if (each.outer && extends(each.outer, head))
      g_array_append_val(found, each);
  }
  return found;
}

const GArray *embeddings_of(struct embedding_index *self, const struct type *inner) {
  void *result;
  if (!g_hash_table_lookup_extended(self->results, inner, NULL, &result))
    g_hash_table_insert(self->results, (void *)inner, result = find_embeddings(self, inner));
  return result;
}
