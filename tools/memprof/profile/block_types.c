#include "profile/block_types.h"

#include "support/index.h"
#include "support/text.h"

#include <string.h>

static GMutex lock; // Guards the two sets.
static GHashTable *layouts, *types;

// Texts are interned and no struct has padding, so bytes can be hashed and compared.
static guint hash_layout(const void *pointer) {
  const struct type_layout *layout = pointer;
  uint64_t hash = hash_add((uintptr_t)layout->name, layout->size);
  for (size_t index = 0; index < layout->field_count; index++)
    hash = hash_add(hash_add(hash, (uintptr_t)layout->fields[index].name),
                    layout->fields[index].bit_offset);
  return (guint)hash;
}

static gboolean layouts_are_equal(const void *left, const void *right) {
  const struct type_layout *first = left, *second = right;
  return !memcmp(first, second, offsetof(struct type_layout, fields)) &&
         (!first->field_count ||
          !memcmp(first->fields, second->fields, first->field_count * sizeof *first->fields));
}

static int by_offset(const void *left, const void *right) {
  const struct layout_field *first = left, *second = right;
  return (first->bit_offset > second->bit_offset) - (first->bit_offset < second->bit_offset);
}

const struct type_layout *layout_intern(const struct type_layout *layout) {
  g_autoptr(GArray) fields = g_array_new(FALSE, FALSE, sizeof(struct layout_field));
  for (size_t index = 0; index < layout->field_count; index++) {
    struct layout_field field = layout->fields[index];
    field.name = printable_interned(field.name);
    field.type_name = printable_interned(field.type_name);
    g_array_append_val(fields, field);
  }
  g_array_sort(fields, by_offset);
  struct type_layout wanted = *layout;
  wanted.name = printable_interned(layout->name);
  wanted.fields = (const struct layout_field *)fields->data;
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  layouts = layouts ?: g_hash_table_new(hash_layout, layouts_are_equal);
  struct type_layout *known = g_hash_table_lookup(layouts, &wanted);
  if (!known) {
    wanted.fields = g_array_steal(fields, NULL);
    g_hash_table_add(layouts, known = g_memdup2(&wanted, sizeof wanted));
  }
  return known;
}

const struct type_layout *layout_of_name(const char *name) {
  return layout_intern(&(struct type_layout){.name = name});
}

static guint hash_type(const void *pointer) {
  const struct block_type *type = pointer;
  return (guint)hash_add(hash_add((uintptr_t)type->element, type->form), type->offset);
}

static gboolean types_are_equal(const void *left, const void *right) {
  const struct block_type *first = left, *second = right;
  return first->element == second->element && first->form == second->form &&
         first->offset == second->offset;
}

// The interned name of a block type.
static const char *name_of(const struct block_type *type) {
  static const char *const prefixes[MEMPROF_FORM_COUNT] = {
      [MEMPROF_FORM_LIST_NODE] = "list node of ",
      [MEMPROF_FORM_TREE_NODE] = "tree node of ",
      [MEMPROF_FORM_HASH_NODE] = "hash node of ",
      [MEMPROF_FORM_BUCKETS] = "hash buckets",
      [MEMPROF_FORM_SHARED] = "shared "};
  g_autoptr(GString) name = g_string_new(prefixes[type->form]);
  g_string_append(name, type->element ? type->element->name : "");
  size_t end = name->len; // An array of int[4] is int[][4].
  while (end && name->str[end - 1] == ']' && memrchr(name->str, '[', end))
    end = (size_t)((char *)memrchr(name->str, '[', end) - name->str);
  return g_intern_string(
      g_string_insert(name, (gssize)end, type->form == MEMPROF_FORM_ARRAY ? "[]" : "")->str);
}

const struct block_type *block_type_of(enum memprof_type_form form,
                                       const struct type_layout *element, uint64_t offset) {
  struct block_type wanted = {form == MEMPROF_FORM_BUCKETS ? NULL : element, form, offset, NULL};
  if (form >= MEMPROF_FORM_COUNT || (!element && form != MEMPROF_FORM_BUCKETS))
    return NULL;
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  types = types ?: g_hash_table_new(hash_type, types_are_equal);
  struct block_type *known = g_hash_table_lookup(types, &wanted);
  if (!known) {
    wanted.name = name_of(&wanted);
    g_hash_table_add(types, known = g_memdup2(&wanted, sizeof wanted));
  }
  return known;
}

// The layout that says more, or NULL if the two are of different types. One unit may lack the
// definition of a member's type that another has.
static const struct type_layout *layouts_agree(const struct type_layout *first,
                                               const struct type_layout *second) {
  if (first->name != second->name)
    return NULL;
  if (first == second || !first->size || !second->size)
    return first->size ? first : second;
  if (first->size != second->size || !((first->flags | second->flags) & MEMPROF_LAYOUT_PARTIAL))
    return NULL;
  return first->flags & MEMPROF_LAYOUT_PARTIAL ? second : first;
}

const struct block_type *block_types_agree(const struct block_type *first,
                                           const struct block_type *second) {
  if (first == second)
    return first;
  if (!first || !second || !first->element || !second->element ||
      (first->form != second->form && MAX(first->form, second->form) != MEMPROF_FORM_ARRAY))
    return NULL;
  return block_type_of(MAX(first->form, second->form),
                       layouts_agree(first->element, second->element),
                       first->offset ?: second->offset);
}

// Matches with backtracking to the last wildcard, which takes at most quadratic time.
static bool matches(const char *pattern, const char *name) {
  const char *after_wildcard = NULL, *retry = NULL;
  for (const char *at = pattern; *at || *name;) {
    const char *stars = at;
    while (stars > pattern && stars[-1] == '*')
      stars--;
    if (*at == '*' && (stars == pattern || stars[-1] != ' '))
      after_wildcard = ++at, retry = name;
    else if (*name && (*at == *name || *at == '?'))
      at++, name++;
    else if (retry && *retry)
      at = after_wildcard, name = ++retry;
    else
      return false;
  }
  return true;
}

// Matches the whole name, or its end after a :: that is outside template arguments.
static bool matches_end(const char *pattern, const char *name) {
  int depth = 0;
  for (const char *at = name; *at; at++) {
    depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
    if (!depth && at[0] == ':' && at[1] == ':' && matches(pattern, at + 2))
      return true;
  }
  return matches(pattern, name);
}

bool block_type_matches(const struct block_type *type, const char *pattern) {
  if (!type)
    return g_str_equal(pattern, block_type_name(NULL));
  return (type->form <= MEMPROF_FORM_ARRAY ? matches_end : matches)(pattern, type->name) ||
         (type->element && matches_end(pattern, type->element->name));
}

const char *block_type_name(const struct block_type *type) {
  return type ? type->name : g_intern_static_string("(unknown)");
}

const struct layout_field *layout_field_at(const struct type_layout *layout, uint64_t offset) {
  for (size_t index = 0; index < layout->field_count; index++) {
    const struct layout_field *field = &layout->fields[index];
    if (field->bit_offset / 8 <= offset && offset < (field->bit_offset + field->bit_size + 7) / 8)
      return field;
  }
  return NULL;
}
