#include "interpose/allocator_libraries.h"

#include "base/bytes.h"
#include "loader/next_symbol.h"
#include "loader/rebinding.h"
#include "protocol/allocator_functions.h"

struct mp_allocator_libraries mp_allocator_libraries;

bool mp_is_in_allocator_library(uintptr_t address) {
  for (size_t index = 0; index < mp_allocator_libraries.count; index++)
    if (mp_range_holds(mp_allocator_libraries.all[index].extent, address))
      return true;
  return false;
}

bool mp_has_allocator_signature(const struct link_map *module) {
  for (const char *const *name = mp_allocator_signatures; *name; name++)
    if (mp_symbol_entry_in(module, *name))
      return true;
  return false;
}

bool mp_is_runtime(const struct link_map *module) {
  return mp_symbol_entry_in(module, "__memprof_profile_dump");
}

// Under the tool, the next malloc after the linked runtime's is that of the dormant preload
// runtime.
static struct mp_loaded_object find_front(void) {
  const struct link_map *module = mp_loaded_object_at(mp_next_symbol_required("malloc")).map;
  while (module && (mp_is_runtime(module) || !mp_symbol_entry_in(module, "malloc")))
    module = module->l_next;
  return mp_loaded_object_at(module ? module->l_ld : NULL);
}

// A library that does not fit in the list is noticed later, when it maps memory.
static void add(struct mp_loaded_object library) {
  struct mp_allocator_libraries *found = &mp_allocator_libraries;
  if (library.map && library.map != mp_loaded_libc().map && found->count < MP_COUNT(found->all) &&
      !mp_is_in_allocator_library(library.extent.start))
    found->all[found->count++] = library;
}

// A proxy imports the malloc of the library behind it, under a name such as scalable_malloc.
static bool take_as_back(const char *import) {
  const size_t length = mp_text_length(import), ending = sizeof "malloc" - 1;
  if (length <= ending || !mp_text_equal(import + length - ending, "malloc"))
    return false;
  const struct mp_loaded_object library = mp_loaded_object_at(mp_next_symbol(import));
  if (!library.map || library.map == mp_loaded_libc().map)
    return false;
  mp_allocator_libraries.back = library;
  return true;
}

void mp_allocator_libraries_find(void) {
  struct mp_allocator_libraries *found = &mp_allocator_libraries;
  if (found->front.map)
    return;
  found->front = found->back = find_front();
  if (found->front.map && found->front.map != mp_loaded_libc().map)
    mp_imports_any(found->front.map, take_as_back);
  add(found->front);
  add(found->back);
  for (const struct link_map *module = _r_debug.r_map->l_next; module; module = module->l_next)
    if (mp_has_allocator_signature(module))
      add(mp_loaded_object_at(module->l_ld));
}
