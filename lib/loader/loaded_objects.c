#include "loader/loaded_objects.h"

#include "loader/loader_fields.h"
#include "loader/next_symbol.h"
#include "os/clock.h"
#include "os/system_call.h"

#include <gnu/libc-version.h>

// A search takes microseconds. One that lasts this long was in a thread that did not survive a
// fork.
enum { TIMEOUT_MILLISECONDS = 1000 };

// The start of glibc's struct dl_find_object, with room for the rest.
struct answer {
  uint64_t flags;
  uintptr_t start, end;
  const struct link_map *map;
  uint64_t rest[12];
};

static int64_t searches;

struct mp_loaded_object mp_loaded_object_search(const void *address) {
  struct mp_loaded_object found = {NULL, {0, 0}};
  MP_FETCH_ADD(searches, 1);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  for (const struct link_map *map = _r_debug.r_map; map && !found.map;
       map = MP_ACQUIRE(map->l_next)) {
    const struct mp_range extent = mp_loaded_extent(map);
    if (mp_range_holds(extent, (uintptr_t)address))
      found = (struct mp_loaded_object){map, extent};
  }
  MP_FETCH_ADD(searches, -1);
  return found;
}

void mp_loaded_objects_await_searches(void) {
  static int64_t abandoned;
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  for (uint64_t began = 0; MP_ACQUIRE(searches) > MP_LOAD(abandoned); MP_SYSTEM(sched_yield)) {
    began = began ?: mp_clock_read() + 1;
    if (mp_clock_read() > began + TIMEOUT_MILLISECONDS)
      MP_STORE(abandoned, MP_LOAD(searches));
  }
}

static int find_by_search(const void *address, struct answer *answer) {
  const struct mp_loaded_object found = mp_loaded_object_search(address);
  answer->start = found.extent.start;
  answer->end = mp_range_end(found.extent);
  answer->map = found.map;
  return found.map ? 0 : -1;
}

struct mp_loaded_object mp_loaded_object_at(const void *address) {
  static int (*find_object)(const void *, struct answer *); // Set at start-up.
  struct answer answer;
  if (!find_object)
    find_object = mp_first_symbol("_dl_find_object") ?: (void *)find_by_search;
  return find_object(address, &answer)
             ? (struct mp_loaded_object){NULL, {0, 0}}
             : (struct mp_loaded_object){answer.map, {answer.start, answer.end - answer.start}};
}

struct mp_loaded_object mp_loaded_libc(void) { return mp_loaded_object_at(gnu_get_libc_version()); }

void *mp_libc_symbol(const char *name) {
  const struct link_map *libc = mp_loaded_libc().map;
  return libc ? mp_symbol_in(libc, name) : NULL;
}

// Before 2.32, glibc has no such function, but exports the table itself.
const char *mp_error_text(int error) {
  const char *(*const look_up)(int) = mp_libc_symbol("strerrordesc_np");
  const char *const *table = mp_libc_symbol("sys_errlist");
  const char *text = look_up                                    ? look_up(error)
                     : table && error > 0 && error <= EHWPOISON ? table[error]
                                                                : NULL;
  return text ? text : "unknown error";
}
