#include "types/type_db.h"

#include "profile/profile.h"
#include "support/text.h"
#include "types/name_index.h"
#include "types/spelling.h"
#include "types/stored_type.h"

// With these, the types take under 1 GiB. No object is as large as SIZE_LIMIT.
enum { TYPE_LIMIT = 1 << 20, TOTAL_FIELD_LIMIT = 1 << 24, FIELD_LIMIT = 1 << 16 };
#define SIZE_LIMIT (UINT64_C(1) << 48)
// Comparing a new record with this many of the same name and members is enough for real programs.
enum { NAMESAKE_LIMIT = 64 };
enum { POINTER_SIZE = 8, ALIGNMENT_LIMIT = 1 << 28 };

struct type_module {
  struct type_db *db;
  unit_reader *read;
  void *context;
  bool forgoes_index;
  struct name_index *index; // Made on first use.
};

struct type_db {
  GPtrArray *modules, *types;
  struct die_names *names;
  GHashTable *by_die;  // From a DIE's address to its type. NULL also while that is being read.
  GHashTable *by_hash; // From hash_of() to a GPtrArray of the types that are stored once.
  GHashTable *found;   // From a hash of a search to its result.
  size_t field_count;
  int depth; // Of the calls of type_of_die().
};

static void free_type(void *type) {
  g_free((void *)((struct type *)type)->fields);
  g_free(type);
}

static void free_module(void *pointer) {
  struct type_module *module = pointer;
  g_clear_pointer(&module->index, name_index_free);
  g_free(module);
}

struct type_db *type_db_new(void) {
  struct type_db *db = g_new(struct type_db, 1);
  *db = (struct type_db){g_ptr_array_new_with_free_func(free_module),
                         g_ptr_array_new_with_free_func(free_type),
                         die_names_new(),
                         g_hash_table_new(NULL, NULL),
                         g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
                         .found = g_hash_table_new(NULL, NULL)};
  return db;
}

void type_db_free(struct type_db *db) {
  g_ptr_array_unref(db->modules);
  g_ptr_array_unref(db->types);
  die_names_free(db->names);
  g_hash_table_unref(db->by_die);
  g_hash_table_unref(db->by_hash);
  g_hash_table_unref(db->found);
  g_free(db);
}

struct type_module *type_db_add_module(struct type_db *db, unit_reader *read, void *context) {
  struct type_module *module = g_new(struct type_module, 1);
  *module = (struct type_module){db, read, context, false, NULL};
  g_ptr_array_add(db->modules, module);
  return module;
}

void type_module_forgo_index(struct type_module *module) { module->forgoes_index = true; }

struct stored_type *type_db_store(struct type_module *module, struct type type) {
  struct stored_type *added = g_new(struct stored_type, 1);
  *added = (struct stored_type){type, module, .height = 0};
  added->type.template_name = type.template_name ?: type.name;
  module->db->field_count += type.field_count;
  g_ptr_array_add(module->db->types, added);
  return added;
}

// Hashes what is_same() compares. Texts are interned, so their addresses stand for them.
static uint64_t hash_of(const struct type *type) {
  uint64_t hash = hash_add(hash_add((uintptr_t)type->name, type->size), type->library);
  FOR_EACH_FIELD(field, type)
  hash = hash_add(hash_add(hash, (uintptr_t)field->name), field->offset);
  return hash;
}

// The element of an array, at any depth; or the type itself.
static const struct type *innermost(const struct type *type) {
  while (type->element)
    type = type->element;
  return type;
}

// Compares pointers only by name, since following them would read the whole program.
static bool fields_are_same(const struct field *first, const struct field *second) {
  if (first->name != second->name || first->offset != second->offset ||
      first->first_bit != second->first_bit || first->bit_size != second->bit_size)
    return false;
  return first->is_vtable_pointer || (first->type->name == second->type->name &&
                                      (innermost(first->type)->kind == TYPE_POINTER ||
                                       innermost(first->type) == innermost(second->type)));
}

static bool is_same(const struct type *known, const struct type *added) {
  if (known->name != added->name || known->kind != added->kind || known->size != added->size ||
      known->library != added->library || known->is_opaque != added->is_opaque ||
      known->field_count != added->field_count)
    return false;
  for (size_t index = 0; index < known->field_count; index++)
    if (!fields_are_same(&known->fields[index], &added->fields[index]))
      return false;
  return true;
}

// Returns the one stored copy of a scalar or a record, and takes its fields. `die` may be NULL. A
// library's type that `is_shared` has one definition in a module, so needs no deeper comparison.
static struct stored_type *intern(struct type_module *module, struct type type, Dwarf_Die *die,
                                  bool is_shared) {
  void *const key = GSIZE_TO_POINTER(hash_of(&type));
  GPtrArray *namesakes = g_hash_table_lookup(module->db->by_hash, key);
  if (!namesakes)
    g_hash_table_insert(module->db->by_hash, key, namesakes = g_ptr_array_new());
  for (size_t index = 0; index < MIN(namesakes->len, NAMESAKE_LIMIT); index++) {
    struct stored_type *known = namesakes->pdata[index];
    if (is_same(&known->type, &type) &&
        (!die || !known->die.addr || (is_shared && known->module == module) ||
         dies_agree(&known->die, die)))
      return g_free((void *)type.fields), known;
  }
  struct stored_type *added = type_db_store(module, type);
  if (die)
    added->die = *die;
  g_ptr_array_add(namesakes, added);
  return added;
}

// The largest power of two that divides `size`, which is the alignment of a scalar.
static uint32_t natural_alignment(uint64_t size) {
  return size ? (uint32_t)MIN(size & -size, ALIGNMENT_LIMIT) : 1;
}

// The alignment that a DIE asks for, if that is valid and more than `least`.
static uint32_t alignment_of(Dwarf_Die *die, uint32_t least) {
  return MAX(least, natural_alignment(die_number(die, DW_AT_alignment, 1)));
}

static const struct type *scalar(struct type_module *module, enum type_kind kind, const char *name,
                                 uint64_t size, uint32_t alignment) {
  const struct type type = {kind, name, .size = size, .alignment = alignment,
                            .is_pointer_free = true};
  return &intern(module, type, NULL, true)->type;
}

// Reads a base type, an enum, a pointer to a member or nullptr_t.
static const struct type *read_scalar(struct type_module *module, Dwarf_Die *die) {
  const char *name = die_name_of(module->db->names, die).text;
  const uint64_t encoding = die_number(die, DW_AT_encoding, 0);
  Dwarf_Die inner;
  const bool has_inner = die_follow(die, DW_AT_type, &inner) && die_peel(&inner);
  uint64_t size = POINTER_SIZE, alignment = 0;
  if (dwarf_tag(die) == DW_TAG_enumeration_type)
    size = has_inner ? die_number(&inner, DW_AT_byte_size, 0) : 0;
  else if (has_inner && dwarf_tag(&inner) == DW_TAG_subroutine_type)
    size += alignment = POINTER_SIZE; // A pointer to a member function has an adjustment too.
  size = die_number(die, DW_AT_byte_size, size);
  alignment = alignment ?: encoding == DW_ATE_complex_float ? size / 2 : size;
  const bool is_character = dwarf_tag(die) == DW_TAG_base_type
                                ? size == 1 && encoding != DW_ATE_boolean
                                : g_str_equal(name, "std::byte");
  return size >= SIZE_LIMIT
             ? NULL
             : scalar(module,
                      is_character ? TYPE_CHARACTER
                      : encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? TYPE_FLOAT
                                                                                     : TYPE_INTEGER,
                      name, size, natural_alignment(alignment));
}

// An array of `count` elements. NULL if it is too large or too deep.
static const struct type *array_of(struct type_module *module, const struct type *element,
                                   uint64_t count) {
  if (!element || stored(element)->height >= TYPE_DEPTH_LIMIT ||
      count >= SIZE_LIMIT / MAX(element->size, 1))
    return NULL;
  const char *base = innermost(element)->name;
  g_autofree char *length = count ? g_strdup_printf("%lu", count) : g_strdup(""),
                  *name = g_strdup_printf("%s[%s]%s", base, length, element->name + strlen(base));
  struct stored_type *array = type_db_store(
      module,
      (struct type){TYPE_ARRAY, g_intern_string(name), .size = element->size * count,
                    .alignment = element->alignment, .is_pointer_free = element->is_pointer_free,
                    .element = element, .count = count});
  array->height = stored(element)->height + 1;
  array->is_partial = !element->size;
  return &array->type;
}

static const struct type *read_array(struct type_module *module, Dwarf_Die *die) {
  uint64_t counts[TYPE_DEPTH_LIMIT];
  size_t dimensions = 0;
  FOR_EACH_CHILD(child, die) {
    if (dimensions == TYPE_DEPTH_LIMIT)
      return NULL;
    counts[dimensions++] = die_array_length(&child);
  }
  const struct type *type = dimensions ? type_of_entity(module, die) : NULL;
  while (dimensions)
    type = array_of(module, type, counts[--dimensions]);
  if (type && dwarf_hasattr(die, DW_AT_GNU_vector))
    stored(type)->type.alignment = natural_alignment(type->size);
  return type;
}

// The offset of a member in bytes, or UINT64_MAX if that is no constant. DWARF 2 has an expression.
static uint64_t member_offset(Dwarf_Die *member) {
  Dwarf_Attribute attribute;
  Dwarf_Op *operations;
  size_t count;
  if (!dwarf_attr(member, DW_AT_data_member_location, &attribute))
    return 0;
  const uint64_t offset = die_number(member, DW_AT_data_member_location, UINT64_MAX);
  return offset == UINT64_MAX && !dwarf_getlocation(&attribute, &operations, &count) &&
                 count == 1 && operations->atom == DW_OP_plus_uconst
             ? operations->number
             : offset;
}

// Sets the place of a bit-field. Before DWARF 4, bits count from the top of a storage unit.
static void place_bits(Dwarf_Die *member, struct field *field) {
  uint64_t bit = die_number(member, DW_AT_data_bit_offset, field->offset * 8);
  if (dwarf_hasattr(member, DW_AT_bit_offset))
    bit += die_number(member, DW_AT_byte_size, field->type->size) * 8 - field->bit_size -
           die_number(member, DW_AT_bit_offset, 0);
  field->offset = bit / 8;
  field->first_bit = bit % 8;
}

// Returns false if the member cannot be read, or lies outside a record of `size` bytes.
static bool read_field(struct type_module *module, Dwarf_Die *member, uint64_t size,
                       struct field *field) {
  const char *name = dwarf_diename(member);
  const uint64_t bits = die_number(member, DW_AT_bit_size, 0);
  *field = (struct field){.type = type_of_entity(module, member),
                          .offset = member_offset(member),
                          .bit_size = (uint8_t)bits,
                          .is_base = dwarf_tag(member) == DW_TAG_inheritance,
                          .is_vtable_pointer = name && g_str_has_prefix(name, "_vptr") &&
                                               dwarf_hasattr(member, DW_AT_artificial)};
  if (!field->type || bits > UINT8_MAX || stored(field->type)->height >= TYPE_DEPTH_LIMIT)
    return false;
  if (name && !field->is_base)
    field->name = printable_interned(field->is_vtable_pointer ? "_vptr" : name);
  field->alignment = alignment_of(member, field->type->alignment);
  if (bits)
    place_bits(member, field);
  return field->offset <= size &&
         (bits ? (field->first_bit + bits + 7) / 8 : field->type->size) <= size - field->offset;
}

static int by_offset(const void *left, const void *right) {
  const struct field *first = left, *second = right;
  return first->offset != second->offset ? (first->offset > second->offset ? 1 : -1)
                                         : first->first_bit - second->first_bit;
}

// DWARF does not say that a record is packed. Returns the highest alignment that its size and its
// offsets allow, and lowers its fields' to that.
static uint32_t settle_alignment(GArray *fields, uint64_t size) {
  uint32_t most = natural_alignment(size), needed = 1;
  FOR_EACH_IN(fields, field, field)
  if (!field->bit_size && field->offset % field->alignment)
    most = MIN(most, natural_alignment(field->offset));
  for (size_t index = 0; index < fields->len; index++) {
    struct field *field = &g_array_index(fields, struct field, index);
    field->alignment = size ? MIN(field->alignment, most) : field->alignment;
    needed = MAX(needed, field->alignment);
  }
  return needed;
}

// Sets what follows from a record's fields.
static void sum_up_fields(struct stored_type *record) {
  struct type *type = &record->type;
  type->is_pointer_free = !type->has_virtual_base;
  FOR_EACH_FIELD(field, type) {
    const struct type *own = field->type;
    record->height = MAX(record->height, stored(own)->height + 1);
    record->is_partial |=
        (own->is_opaque && !own->size) || (own->element && stored(own)->is_partial);
    type->is_pointer_free &= own->is_pointer_free;
    type->is_polymorphic |= field->is_vtable_pointer || (field->is_base && own->is_polymorphic);
    type->has_virtual_base |= field->is_base && own->has_virtual_base;
    type->has_flexible_array = (type->kind == TYPE_UNION && type->has_flexible_array) ||
                               own->has_flexible_array || (own->element && own->count <= 1);
  }
  type->is_pointer_free &= !record->is_partial;
  type->has_flexible_array &= !type->library; // Such as the storage of a one-byte element.
}

static const struct type *read_record(struct type_module *module, Dwarf_Die *die,
                                      struct die_name name) {
  struct stored_type read = {
      .type = {dwarf_tag(die) == DW_TAG_union_type ? TYPE_UNION : TYPE_STRUCT, name.text,
               without_template_arguments(name.text), name.library,
               .size = die_number(die, DW_AT_byte_size, 0)}};
  if (read.type.size >= SIZE_LIMIT)
    return NULL;
  GArray *fields = g_array_new(FALSE, FALSE, sizeof(struct field));
  FOR_EACH_CHILD(child, die) {
    struct field field;
    if (!die_is_field(&child))
      read.is_partial |= dwarf_tag(&child) == DW_TAG_variant_part;
    else if (die_number(&child, DW_AT_virtuality, 0))
      read.type.has_virtual_base = true;
    else if (fields->len < FIELD_LIMIT && read_field(module, &child, read.type.size, &field))
      g_array_append_val(fields, field);
    else
      read.is_partial = true;
  }
  g_array_sort(fields, by_offset);
  read.type.alignment = alignment_of(die, settle_alignment(fields, read.type.size));
  read.type.field_count = fields->len;
  read.type.fields = (struct field *)g_array_free(fields, FALSE);
  sum_up_fields(&read);
  struct stored_type *record = intern(module, read.type, die, name.library && !name.is_local);
  record->height = read.height;
  record->is_partial = read.is_partial;
  return &record->type;
}

// The opaque type of a standard string, or NULL if `name` is not one.
static const struct type *standard_string(struct type_module *module, struct die_name name) {
  enum { LIBSTDCXX_SIZE = 32, LIBCXX_SIZE = 24 };
  static const struct {
    const char *name, *letter;
    uint32_t size;
  } strings[] = {{"std::string", "char", 1},
                 {"std::wstring", "wchar_t", 4},
                 {"std::u8string", "char8_t", 1},
                 {"std::u16string", "char16_t", 2},
                 {"std::u32string", "char32_t", 4}};
  for (size_t index = 0; name.has_known_abi && index < G_N_ELEMENTS(strings); index++) {
    if (!g_str_equal(name.text, strings[index].name))
      continue;
    const uint32_t size = strings[index].size;
    struct stored_type *string = intern(
        module,
        (struct type){TYPE_STRUCT, name.text, g_intern_static_string("std::basic_string"),
                      name.library, name.library == LIBRARY_LIBCXX ? LIBCXX_SIZE : LIBSTDCXX_SIZE,
                      POINTER_SIZE, .is_opaque = true},
        NULL, true);
    string->target = scalar(module, size == 1 ? TYPE_CHARACTER : TYPE_INTEGER,
                            g_intern_static_string(strings[index].letter), size, size);
    return &string->type;
  }
  return NULL;
}

// A search for a definition.
struct search {
  const char *name;
  Dwarf_Die *declaration;     // May be NULL.
  struct type_module *module; // That of `definition`; NULL until one is found.
  Dwarf_Die definition;
  bool is_ambiguous;
};

// Whether a declaration can stand for a definition with the same spelling.
static bool can_declare(struct die_names *names, Dwarf_Die *declaration, Dwarf_Die *definition) {
  const struct die_name declared = die_name_of(names, declaration),
                        defined = die_name_of(names, definition);
  return declared.library == defined.library && declared.is_local == defined.is_local &&
         (!declared.is_local || declaration->cu == definition->cu);
}

static void search_module(struct search *search, struct type_module *module) {
  if (module->forgoes_index)
    return;
  g_autoptr(GArray) definitions = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
  module->index = module->index ?: name_index_new(module->read, module->context);
  name_index_find(module->index, module->db->names, search->name, definitions);
  for (size_t index = 0; index < definitions->len && !search->is_ambiguous; index++) {
    Dwarf_Die *found = &g_array_index(definitions, Dwarf_Die, index);
    if (search->declaration && !can_declare(module->db->names, search->declaration, found))
      continue;
    if (!search->module)
      search->module = module, search->definition = *found;
    else if (!g_str_has_prefix(search->name, "std::") ||
             die_name_of(module->db->names, found).is_local)
      search->is_ambiguous = !dies_agree(&search->definition, found);
  }
}

// Finds the one definition of a name. What `first` only declares of the standard library is not
// sought elsewhere, since that would open the debug file of every module in vain.
static const struct type *find(struct type_db *db, struct type_module *first, const char *name,
                               Dwarf_Die *declaration) {
  const struct die_name declared =
      declaration ? die_name_of(db->names, declaration) : (struct die_name){0};
  uint64_t hash = hash_add(hash_add((uintptr_t)name, db->modules->len), (uintptr_t)first);
  hash = hash_add(hash, declared.is_local ? (uintptr_t)declaration->cu : !declaration);
  void *known;
  if (g_hash_table_lookup_extended(db->found, GSIZE_TO_POINTER(hash), NULL, &known))
    return known;
  struct search search = {name, declaration, .module = NULL};
  if (first)
    search_module(&search, first);
  const bool looks_further = !search.module && !declared.library && !declared.is_local;
  for (size_t index = 0; looks_further && index < db->modules->len; index++)
    if (db->modules->pdata[index] != first)
      search_module(&search, db->modules->pdata[index]);
  const struct type *type =
      search.module && !search.is_ambiguous ? type_of_die(search.module, &search.definition) : NULL;
  g_hash_table_insert(db->found, GSIZE_TO_POINTER(hash), (void *)type);
  return type;
}

const struct type *type_db_find(struct type_db *db, struct type_module *first, const char *name) {
  return find(db, first, g_intern_string(name), NULL);
}

// Reads a struct, class or union, whether the DIE defines or only declares it.
static const struct type *read_named(struct type_module *module, Dwarf_Die *die) {
  const struct die_name name = die_name_of(module->db->names, die);
  const struct type *type = standard_string(module, name);
  if (type || !dwarf_hasattr(die, DW_AT_declaration))
    return type ?: read_record(module, die, name);
  return find(module->db, module, name.text, die)
             ?: &intern(module,
                        (struct type){TYPE_STRUCT, name.text, without_template_arguments(name.text),
                                      name.library, .alignment = 1, .is_opaque = true},
                        NULL, true)
                     ->type;
}

static const struct type *read_type(struct type_module *module, Dwarf_Die *die) {
  const int tag = dwarf_tag(die);
  if (is_record_tag(tag))
    return read_named(module, die);
  if (tag == DW_TAG_array_type)
    return read_array(module, die);
  if (tag == DW_TAG_subroutine_type)
    return scalar(module, TYPE_FUNCTION, die_name_of(module->db->names, die).text, 0, 1);
  if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type ||
      tag == DW_TAG_ptr_to_member_type || tag == DW_TAG_unspecified_type)
    return read_scalar(module, die);
  if (!is_pointer_tag(tag))
    return NULL;
  struct stored_type *pointer =
      type_db_store(module, (struct type){TYPE_POINTER, die_name_of(module->db->names, die).text,
                                          .size = POINTER_SIZE, .alignment = POINTER_SIZE});
  pointer->die = *die;
  return &pointer->type;
}

const struct type *type_of_die(struct type_module *module, Dwarf_Die *die) {
  struct type_db *db = module->db;
  Dwarf_Die peeled = *die;
  void *known;
  if (!die_peel(&peeled))
    return NULL;
  if (g_hash_table_lookup_extended(db->by_die, peeled.addr, NULL, &known))
    return known;
  if (db->depth > TYPE_DEPTH_LIMIT || db->types->len >= TYPE_LIMIT ||
      db->field_count >= TOTAL_FIELD_LIMIT)
    return NULL;
  g_hash_table_insert(db->by_die, peeled.addr, NULL);
  db->depth++;
  const struct type *type = read_type(module, &peeled);
  db->depth--;
  g_hash_table_insert(db->by_die, peeled.addr, (void *)type);
  return type;
}

const struct type *type_of_entity(struct type_module *module, Dwarf_Die *entity) {
  Dwarf_Die type;
  return die_follow(entity, DW_AT_type, &type) ? type_of_die(module, &type) : NULL;
}
