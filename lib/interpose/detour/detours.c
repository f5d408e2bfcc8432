#include "interpose/detour/detours.h"

#include "base/bytes.h"
#include "interpose/detour/hooks.h"
#include "os/files.h"
#include "os/mapping.h"
#include "os/system_call.h"

#include <sys/mman.h>

struct mp_detour_plan mp_detour_plan;

static const uint8_t actions[MP_FUNCTION_COUNT] = {
#define OWN(name, action, ...) action,
#include "protocol/allocator_functions.def"
};

// Through a file, because a sandbox may forbid memory that has been writable to become code.
static int map_area(const struct mp_area *area, const struct mp_slot *slots) {
  const size_t size = area->count * sizeof *slots;
  const long file = MP_SYSTEM(memfd_create, MP_SLOTS_NAME, MFD_CLOEXEC);
  if (file < 0)
    return (int)-file;
  const int error = mp_file_write((int)file, (const char *)slots, size);
  const long start =
      error ? -error
            : MP_SYSTEM(mmap, area->start, size, PROT_READ | PROT_EXEC,
                        MAP_PRIVATE | (area->is_mapped ? MAP_FIXED : MAP_FIXED_NOREPLACE), file, 0);
  MP_SYSTEM(close, file);
  if (!mp_system_failed(start))
    mp_map_keep_unlocked((void *)start, size);
  return mp_system_failed(start) ? (int)-start : 0;
}

int mp_detours_map_slots(void) {
  struct mp_slot *slots = mp_detour_plan.slots;
  int error = 0;
  for (const struct mp_area *area = mp_detour_plan.areas;
       !error && area < mp_detour_plan.areas + mp_detour_plan.area_count; slots += area++->count) {
    for (struct mp_slot *slot = slots; slot < slots + area->count; slot++) {
      slot->hook = (uintptr_t)mp_hook_for(slot->function);
      slot->target = !slot->keeps_registers ? slot->hook
                     : actions[slot->function] == MP_OWN_RELEASE
                         ? (uintptr_t)mp_release_keeping_registers
                         : (uintptr_t)mp_call_keeping_registers;
    }
    error = map_area(area, slots);
  }
  return error;
}

static bool protect(const struct mp_slot *slot, int protection) {
  const uintptr_t start = mp_round_down(slot->entry, MP_PAGE_SIZE);
  return !MP_SYSTEM(mprotect, start, slot->entry + MP_JUMP_SIZE - start,
                    PROT_READ | PROT_EXEC | protection);
}

bool mp_detours_write_jumps(void) {
  for (const struct mp_slot *slot = mp_detour_plan.slots; slot->entry; slot++) {
    if (!protect(slot, PROT_WRITE))
      return false;
    mp_move((void *)slot->entry, slot->jump, MP_JUMP_SIZE);
    mp_publish_code((void *)slot->entry, MP_JUMP_SIZE);
    protect(slot, 0);
  }
  return true;
}

bool mp_is_built_in_code(uintptr_t address) {
  for (size_t index = 0; index < mp_detour_plan.code_count; index++)
    if (mp_range_holds(mp_detour_plan.code[index], address))
      return true;
  return false;
}
