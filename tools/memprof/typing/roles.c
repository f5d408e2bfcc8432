// Interns the roles of typing/state.h.

#include "typing/state.h"

#include <string.h>

static guint hash_role(const void *key) {
  const struct role *role = key;
  const uint64_t mixed = (uintptr_t)role->type + 3 * (uintptr_t)role->container +
                         5 * (uintptr_t)role->block + 7 * (uintptr_t)role->field +
                         ((uint64_t)role->offset << 8) + role->kind;
  return (guint)(mp_hash_word(0, mixed) >> 32);
}

static gboolean are_roles_equal(const void *first, const void *second) {
  return !memcmp(first, second, offsetof(struct role, map));
}

uint32_t role_number(struct typed_heap *heap, struct role role) {
  if (!heap->roles) {
    heap->roles = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(heap->roles, g_new0(struct role, 1));
    heap->role_numbers = g_hash_table_new(hash_role, are_roles_equal);
  }
  uint32_t *recent = &heap->recent_roles[hash_role(&role) >> (32 - RECENT_ROLE_BITS)];
  if (!are_roles_equal(role_at(heap, *recent), &role))
    *recent = GPOINTER_TO_UINT(g_hash_table_lookup(heap->role_numbers, &role));
  if (*recent || !role.kind || heap->roles->len >> ROLE_BITS)
    return *recent;
  role.map = role.type ? pointer_map_of(&heap->maps, role.type) : NULL;
  role.field_kind = !role.field || g_str_has_suffix(role.field, "()") ? FIELD_IS_LOCAL
                    : strstr(role.field, "::")                        ? FIELD_OF_STRUCT
                                                                      : FIELD_IS_GLOBAL;
  struct role *kept = g_memdup2(&role, sizeof role);
  g_hash_table_insert(heap->role_numbers, kept, GUINT_TO_POINTER(heap->roles->len));
  g_ptr_array_add(heap->roles, kept);
  return heap->roles->len - 1;
}
