#include "typing/pointer_map.h"

#include "support/text.h"

#include <string.h>

enum { SLOT_LIMIT = 4096, WORD = sizeof(uint64_t) };
enum { SEARCH_STEPS = 1024 }; // For type_has_at(). Only nested unions take many.

static void free_map(void *map) {
  g_free(((struct pointer_map *)map)->slots);
  g_free(map);
}

void pointer_maps_open(struct pointer_maps *maps, struct type_db *db) {
  *maps = (struct pointer_maps){db, g_hash_table_new_full(NULL, NULL, NULL, free_map)};
}

void pointer_maps_close(struct pointer_maps *maps) {
  g_clear_pointer(&maps->by_type, g_hash_table_unref);
}

// The name that a member gives to the slots in it, or NULL if a reader would not know it.
static const char *name_of_member(const struct type *type, const struct field *field) {
  if (type->library || !field->name || (*type->name == '(' && !strstr(type->name, "::")))
    return NULL;
  g_autofree char *name = g_strconcat(type->name, "::", field->name, NULL);
  return printable_interned(name);
}

// Appends the slots of a struct's members.
static void add_members(struct pointer_maps *maps, const struct type *type, GArray *slots) {
  FOR_EACH_FIELD(field, type) {
    if (field->is_vtable_pointer)
      g_array_append_vals(slots, &(struct slot){SLOT_VTABLE, .offset = field->offset}, 1);
    if (field->is_vtable_pointer || field->bit_size)
      continue;
    const struct pointer_map *inner = pointer_map_of(maps, field->type);
    const char *name = inner->leads_on ? name_of_member(type, field) : NULL;
    for (size_t index = 0; index < inner->count && slots->len < SLOT_LIMIT; index++) {
      struct slot slot = inner->slots[index];
      slot.offset += field->offset;
      slot.field = slot.field ?: name;
      if (slot.kind != SLOT_NUMBER || !(slot.offset % WORD))
        g_array_append_val(slots, slot);
    }
  }
}

// Whether no pointer is ever kept in this type. One may be kept in a uintptr_t.
static bool is_plain_number(const struct type *type) {
  return type->kind == TYPE_FLOAT ||
         (type->kind == TYPE_INTEGER && type->size >= sizeof(int) &&
          (type->size < WORD || !g_str_has_prefix(type->name, "unsigned")));
}

// Appends the slots of a type.
static void add_slots(struct pointer_maps *maps, struct pointer_map *map, GArray *slots) {
  const struct type *type = map->type;
  struct slot slot = {.type = type};
  if (type->kind == TYPE_POINTER) {
    slot.kind = SLOT_POINTER;
  } else if (is_plain_number(type)) {
    slot.kind = SLOT_NUMBER;
  } else if (type->kind == TYPE_ARRAY && type->element && type->element->size &&
             pointer_map_of(maps, type->element)->leads_on) {
    slot.kind = SLOT_ARRAY;
  } else if (type->kind != TYPE_STRUCT) {
    return;
  } else if (container_describe(maps->db, type, &map->container)) {
    slot.kind = SLOT_CONTAINER;
    slot.container = &map->container;
  } else {
    add_members(maps, type, slots);
    return;
  }
  g_array_append_val(slots, slot);
}

struct pointer_map *pointer_map_of(struct pointer_maps *maps, const struct type *type) {
  struct pointer_map *map = g_hash_table_lookup(maps->by_type, type);
  if (map)
    return map;
  map = g_new0(struct pointer_map, 1);
  map->type = type;
  g_hash_table_insert(maps->by_type, (void *)type, map);
  GArray *slots = g_array_new(FALSE, FALSE, sizeof(struct slot));
  add_slots(maps, map, slots);
  map->count = slots->len;
  map->slots = (struct slot *)g_array_free(slots, FALSE);
  for (size_t index = 0; index < map->count; index++) {
    map->slots[index].role = 0;
    map->leads_on |= map->slots[index].kind < SLOT_VTABLE;
  }
  return map;
}

// The search of type_has_at(). An array at the end of a struct may reach beyond its size.
static bool search(const struct type *outer, uint64_t offset, const struct type *inner,
                   int *steps) {
  if (!offset && (outer == inner || types_are_same(outer, inner)))
    return true;
  if (++*steps > SEARCH_STEPS)
    return false;
  if (outer->kind == TYPE_ARRAY)
    return outer->element && outer->element->size &&
           search(outer->element, offset % outer->element->size, inner, steps);
  FOR_EACH_FIELD(field, outer) {
    const bool is_open_ended =
        outer->has_flexible_array && field == outer->fields + outer->field_count - 1;
    if (field->offset > offset)
      break;
    if ((offset - field->offset < MAX(field->type->size, 1) || is_open_ended) &&
        search(field->type, offset - field->offset, inner, steps))
      return true;
  }
  return false;
}

bool type_has_at(const struct type *outer, uint64_t offset, const struct type *inner) {
  return search(outer, offset, inner, &(int){0});
}
