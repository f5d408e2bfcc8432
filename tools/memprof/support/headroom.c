#include "support/headroom.h"

#include "os/cgroup.h"

size_t memory_headroom(const char *root) {
  const struct mp_memory_limit limit = mp_own_memory_limit(root);
  return mp_min(mp_room_under(&limit), mp_available_memory(root));
}
