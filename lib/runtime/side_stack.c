#include "runtime/side_stack.h"

#include "base/lock_free_stack.h"
#include "os/mapping.h"
#include "os/signal_mask.h"

#include <sys/mman.h>

#define STACK_SIZE (128 * MP_KIB) // The deepest work takes about a third.
#define GUARD_SIZE MP_PAGE_SIZE

static struct mp_lock_free_stack idle; // A stack's link lies right above its top.
static MP_THREAD_VARIABLE bool is_on_side_stack_storage;
#define is_on_side_stack MP_THIS_THREAD(is_on_side_stack_storage)

static struct mp_lock_free_link *map_stack(void) {
  char *start = mp_map(GUARD_SIZE + STACK_SIZE, "memprof side stack", MP_MAP_SPARSE);
  if (!start)
    return NULL;
  MP_SYSTEM(mprotect, start, GUARD_SIZE, PROT_NONE);
  return (struct mp_lock_free_link *)(start + GUARD_SIZE + STACK_SIZE - MP_CACHE_LINE);
}

void mp_call_on_side_stack(void (*function)(void *), void *argument) {
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  struct mp_lock_free_link *top = is_on_side_stack ? NULL : mp_lock_free_pop(&idle) ?: map_stack();
  if (top) {
    is_on_side_stack = true;
    mp_call_on_stack(argument, function, top);
    is_on_side_stack = false;
    mp_lock_free_push(&idle, top);
  } else {
    function(argument);
  }
  mp_signals_restore(mask);
}
