#include "base/list.h"

#include "base/bytes.h"
#include "os/mapping.h"

#define LEAST_ROOM (64 * MP_KIB)

bool mp_list_reserve(struct mp_list *list, size_t count, size_t size) {
  const size_t room = mp_round_up(mp_max(count * size, LEAST_ROOM), MP_PAGE_SIZE);
  if (room <= list->room)
    return true;
  void *items = list->has_failed ? NULL : mp_map(room, "memprof list", MP_MAP_GROWING);
  if ((list->has_failed = !items))
    return false;
  if (list->items)
    mp_move(items, list->items, list->count * size);
  mp_unmap(list->items, list->room);
  list->items = items;
  list->room = room;
  return true;
}

void mp_list_drop(struct mp_list *list) {
  mp_unmap(list->items, list->room);
  *list = (struct mp_list){NULL, 0, 0, false};
}
