// Questions about a type that has been read.

#include "types/dies.h"
#include "types/stored_type.h"

// A search through nested members gives up after this many, since they can be exponentially many.
enum { VISIT_LIMIT = 4096 };

const struct type *type_target(const struct type *type) {
  struct stored_type *pointer = stored(type);
  if (type->kind != TYPE_POINTER)
    return NULL;
  if (!pointer->has_target)
    pointer->target = type_of_entity(pointer->module, &pointer->die);
  pointer->has_target = true;
  return pointer->target;
}

// Finds the template parameter that has `*index` others before it, among the children of `parent`.
static bool find_parameter(Dwarf_Die *parent, bool is_pack, unsigned *index, Dwarf_Die *found) {
  FOR_EACH_CHILD(child, parent) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_GNU_template_parameter_pack && !is_pack &&
        find_parameter(&child, true, index, found))
      return true;
    if ((tag == DW_TAG_template_type_parameter || tag == DW_TAG_template_value_parameter ||
         tag == DW_TAG_GNU_template_template_param) &&
        !(*index)--)
      return *found = child, true;
  }
  return false;
}

const struct type *type_argument(const struct type *type, unsigned index) {
  struct stored_type *record = stored(type);
  Dwarf_Die parameter;
  if (type->is_opaque)
    return index ? NULL : record->target;
  return record->die.addr && find_parameter(&record->die, false, &index, &parameter) &&
                 dwarf_tag(&parameter) == DW_TAG_template_type_parameter
             ? type_of_entity(record->module, &parameter)
             : NULL;
}

const struct type *type_nested(const struct type *type, const char *name) {
  struct stored_type *record = stored(type);
  if (!record->die.addr)
    return NULL;
  FOR_EACH_CHILD(child, &record->die)
  if ((dwarf_tag(&child) == DW_TAG_typedef || is_record_tag(dwarf_tag(&child))) &&
      !g_strcmp0(dwarf_diename(&child), name))
    return type_of_die(record->module, &child);
  return NULL;
}

// The type's own members hide those of its bases.
static const struct field *find_field(const struct type *type, const char *name, uint64_t *offset,
                                      int *budget) {
  FOR_EACH_FIELD(field, type)
  if (!g_strcmp0(field->name, name))
    return *offset += field->offset, field;
  FOR_EACH_FIELD(field, type) {
    const struct field *found =
        !field->name && --*budget > 0 ? find_field(field->type, name, offset, budget) : NULL;
    if (found)
      return *offset += field->offset, found;
  }
  return NULL;
}

const struct field *type_find_field(const struct type *type, const char *name, uint64_t *offset) {
  int budget = VISIT_LIMIT;
  return find_field(type, name, offset, &budget);
}

const struct type *type_pointer_to(const struct type *target) {
  if (stored(target)->pointer)
    return stored(target)->pointer;
  g_autofree char *name =
      g_strconcat(target->name, g_str_has_suffix(target->name, "*") ? "*" : " *", NULL);
  struct stored_type *pointer = type_db_store(
      stored(target)->module, (struct type){TYPE_POINTER, g_intern_string(name),
                                            .size = sizeof(void *), .alignment = sizeof(void *)});
  pointer->has_target = true;
  pointer->target = target;
  return stored(target)->pointer = &pointer->type;
}

bool types_are_same(const struct type *first, const struct type *second) {
  for (int depth = 0; first != second; depth++) {
    if (!first || !second || first->kind != second->kind || first->count != second->count ||
        (first->kind != TYPE_POINTER && first->kind != TYPE_ARRAY) || depth > TYPE_DEPTH_LIMIT)
      return false;
    first = first->element ?: type_target(first);
    second = second->element ?: type_target(second);
  }
  return true;
}

static bool begins_with(const struct type *outer, const struct type *inner, int *budget) {
  if (types_are_same(outer, inner))
    return true;
  if (outer->element)
    return begins_with(outer->element, inner, budget);
  FOR_EACH_FIELD(field, outer) {
    if (field->offset || --*budget <= 0)
      break;
    if (begins_with(field->type, inner, budget))
      return true;
  }
  return false;
}

bool type_begins_with(const struct type *outer, const struct type *inner) {
  int budget = VISIT_LIMIT;
  return begins_with(outer, inner, &budget);
}
