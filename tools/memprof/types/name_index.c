#include "types/name_index.h"

#include "profile/profile.h"

// Real namespaces nest a few deep, with short names. The entries then take up to 384 MiB.
enum { NESTING_LIMIT = 32, SCOPE_NAME_LIMIT = 1024, ENTRY_LIMIT = 1 << 24 };

// A record at the level of a namespace, or the typedef of one that has no name.
struct entry {
  void *address;
  struct Dwarf_CU *unit;
  const char *scope; // As die_name_in() takes it. NULL if the DIE's place does not tell it.
};

struct name_index {
  GHashTable *entries; // From the hash of a name without scopes and arguments, to a GArray.
  GHashTable *units;   // The roots that have been walked.
  GStringChunk *scopes;
  size_t count;
};

// Hashes a name up to its template arguments or the next scope.
static void *key_of(const char *name) {
  uint64_t hash = 0;
  for (; *name && *name != '<' && *name != ':'; name++)
    hash = hash_add(hash + 1, (uint8_t)*name);
  return GSIZE_TO_POINTER(hash);
}

static void add_entry(struct name_index *self, Dwarf_Die *die, const char *name,
                      const char *scope) {
  if (!name || self->count++ >= ENTRY_LIMIT)
    return;
  GArray *list = g_hash_table_lookup(self->entries, key_of(name));
  if (!list)
    g_hash_table_insert(self->entries, key_of(name),
                        list = g_array_new(FALSE, FALSE, sizeof(struct entry)));
  g_array_append_vals(list, (&(struct entry){die->addr, die->cu, scope}), 1);
}

// Adds the records in a unit or namespace. dwz moves shared ones to units that others import.
static void add_scope(struct name_index *self, Dwarf_Die *parent, const char *scope, int depth) {
  if (depth > NESTING_LIMIT || strlen(scope) > SCOPE_NAME_LIMIT ||
      (!*scope && !g_hash_table_add(self->units, parent->addr)))
    return;
  FOR_EACH_CHILD(child, parent) {
    const int tag = dwarf_tag(&child);
    Dwarf_Die other;
    if (tag == DW_TAG_namespace) {
      g_autofree char *inner = g_strdup_printf("%s%.*s::", scope, SCOPE_NAME_LIMIT,
                                               dwarf_diename(&child) ?: "(anonymous namespace)");
      add_scope(self, &child, g_string_chunk_insert_const(self->scopes, inner), depth + 1);
    } else if (tag == DW_TAG_imported_unit && die_follow(&child, DW_AT_import, &other)) {
      add_scope(self, &other, "", depth + 1);
    } else if (is_record_tag(tag) &&
               (dwarf_haschildren(&child) > 0 || !dwarf_hasattr(&child, DW_AT_declaration))) {
      add_entry(self, &child, dwarf_diename(&child),
                dwarf_hasattr(&child, DW_AT_specification) ? NULL : scope);
    } else if (tag == DW_TAG_typedef && !depth && die_follow(&child, DW_AT_type, &other) &&
               is_record_tag(dwarf_tag(&other)) && !dwarf_hasattr_integrate(&other, DW_AT_name)) {
      add_entry(self, &other, dwarf_diename(&child), NULL);
    }
  }
}

struct name_index *name_index_new(unit_reader *read, void *context) {
  struct name_index *self = g_new(struct name_index, 1);
  *self =
      (struct name_index){g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
                          g_hash_table_new(NULL, NULL), g_string_chunk_new(SCOPE_NAME_LIMIT), 0};
  Dwarf_Die root;
  for (size_t index = 0; read(context, index, &root); index++)
    add_scope(self, &root, "", 0);
  return self;
}

void name_index_free(struct name_index *self) {
  g_hash_table_unref(self->entries);
  g_hash_table_unref(self->units);
  g_string_chunk_free(self->scopes);
  g_free(self);
}

// The part of `name` after its next :: outside template arguments, or NULL.
static const char *next_part(const char *name) {
  for (int depth = 0; *name; name++) {
    depth += (*name == '<') - (*name == '>');
    if (!depth && name[0] == ':' && name[1] == ':')
      return name + 2;
  }
  return NULL;
}

// Appends `record` if it defines `wanted`, or else the definitions that are nested in it.
static void collect(struct die_names *names, Dwarf_Die *record, const char *name,
                    const char *wanted, GArray *definitions) {
  const size_t length = strlen(name);
  if (name == wanted && !dwarf_hasattr(record, DW_AT_declaration))
    g_array_append_val(definitions, *record);
  if (strncmp(wanted, name, length) != 0 || wanted[length] != ':' || wanted[length + 1] != ':')
    return;
  FOR_EACH_CHILD(child, record) {
    const char *own = is_record_tag(dwarf_tag(&child)) ? dwarf_diename(&child) : NULL;
    if (!own || key_of(own) != key_of(wanted + length + 2))
      continue;
    const char *inner = die_name_of(names, &child).text;
    if (strlen(inner) > length)
      collect(names, &child, inner, wanted, definitions);
  }
}

void name_index_find(const struct name_index *self, struct die_names *names, const char *name,
                     GArray *definitions) {
  name = g_intern_string(name);
  for (const char *part = name; part; part = next_part(part)) {
    const GArray *list = g_hash_table_lookup(self->entries, key_of(part));
    if (!list)
      continue;
    FOR_EACH_IN(list, entry, entry) {
      Dwarf_Die record = {.addr = entry->address, .cu = entry->unit};
      collect(names, &record, die_name_in(names, &record, entry->scope).text, name, definitions);
    }
  }
}
