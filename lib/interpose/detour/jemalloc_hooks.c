#include "interpose/detour/jemalloc_hooks.h"

#include "interpose/detour/detours.h"
#include "interpose/detour/presence.h"
#include "interpose/own_functions.h"
#include "interpose/preload/tracking.h"
#include "runtime/missed_calls.h"

// jemalloc's numbers for the kinds of call. After 5.3.0, pvalloc is inserted before mallocx.
enum { POSIX_MEMALIGN = 1, ALIGNED_ALLOC, CALLOC, MEMALIGN, REALLOC_OR_MALLOCX = 7 };
enum { XALLOCX = 2 };
// A first argument this large is realloc's pointer, and not mallocx's size.
#define IMPOSSIBLE_SIZE ((size_t)1 << 40)

typedef int control_function(const char *name, void *result, size_t *result_size, void *value,
                             size_t size);
static void *handle;

// jemalloc has not freed the old block yet.
static void record_resizing(void *block, void *moved, size_t size, struct mp_caller caller) {
  struct mp_live_block old;
  const bool was_tracked = mp_take_for_resizing(block, size, &old);
  mp_track_resizing(block, was_tracked ? &old : NULL, true, moved, size, SIZE_MAX, false, caller);
}

MP_UNRECORDED static void on_allocation(void *unused, int kind, void *block, uintptr_t result,
                                        const uintptr_t *words) {
  (void)unused, (void)result;
  if (!block || mp_is_in_allocator || !mp_hook_enter())
    return;
  if (kind > REALLOC_OR_MALLOCX || (kind == REALLOC_OR_MALLOCX && words[0] - 1 >= IMPOSSIBLE_SIZE))
    record_resizing((void *)words[0], block, words[1], MP_CALLER());
  else // A block that may have come from realloc() must not be cleared.
    mp_track(block,
             kind == POSIX_MEMALIGN                      ? words[2]
             : kind == ALIGNED_ALLOC || kind == MEMALIGN ? words[1]
             : kind == CALLOC                            ? product(words[0], words[1])
                                                         : words[0],
             kind == CALLOC || kind == REALLOC_OR_MALLOCX ? SIZE_MAX : 0, MP_CALLER());
  mp_hook_leave();
}

static void on_release(void *unused, int kind, void *block) {
  (void)unused, (void)kind;
  if (!block || !mp_hook_enter())
    return;
  mp_forget(block);
  mp_hook_leave();
}

MP_UNRECORDED static void on_expansion(void *unused, int kind, void *block, size_t old_size,
                                       size_t size, uintptr_t result, const uintptr_t *words) {
  (void)unused, (void)old_size, (void)result;
  if (mp_is_in_allocator || size < words[1] || !mp_hook_enter())
    return;
  record_resizing(block, block,
                  words[1] + (kind == XALLOCX ? mp_min(size - words[1], words[2]) : 0),
                  MP_CALLER());
  mp_hook_leave();
}

void mp_jemalloc_hooks_install(void) {
  void *hooks[] = {on_allocation, on_release, on_expansion, NULL};
  if (!mp_detour_plan.control)
    return;
  mp_recorder_settings.is_left_out = mp_is_built_in_code;
  if (((control_function *)mp_detour_plan.control)("experimental.hooks.install", &handle,
                                                   &(size_t){sizeof handle}, hooks, sizeof hooks))
    mp_note_missed_calls();
}

void mp_jemalloc_hooks_remove(void) {
  if (handle)
    ((control_function *)mp_detour_plan.control)("experimental.hooks.remove", NULL, NULL, &handle,
                                                 sizeof handle);
}

bool mp_jemalloc_hooks_are_installed(void) { return handle; }
