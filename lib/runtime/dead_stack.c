#include "runtime/dead_stack.h"

#include "os/mapping.h"
#include "recorder/stale_pointers.h"

#include <pthread.h>

// The frames of system() and sigaction() together fit in TOP_SIZE, and those of mp_clear_resident()
// in OWN_FRAMES. A thread's descriptor and TLS take less than LARGEST_TOP of its stack.
enum { TOP_SIZE = 2048, OWN_FRAMES = 1536, LARGEST_TOP = 1 << 20 };

MP_NOINLINE static void clear_top(void) {
  volatile uintptr_t words[TOP_SIZE / sizeof(uintptr_t)];
  for (size_t index = 0; index < MP_COUNT(words); index++)
    words[index] = 0;
}

void mp_dead_stack_clear_top(void) {
  if (mp_clears_stale)
    clear_top();
}

// Returns the lowest address of the calling thread's stack, or 0 if it is unknown, as for the main
// thread. pthread_getattr_np() would allocate. glibc's descriptor of a thread has the stack's start
// and size side by side, and that range holds both the caller's frame and the descriptor.
static uintptr_t find_stack_start(uintptr_t frame) {
  const uintptr_t descriptor = (uintptr_t)pthread_self();
  for (const uintptr_t *word = (const uintptr_t *)descriptor;
       (uintptr_t)(word + 2) <= descriptor + MP_USUAL_DESCRIPTOR_SIZE; word++) {
    if ((uintptr_t)(word + 1) % MP_SMALLEST_PAGE_SIZE == 0 &&
        !mp_is_readable((uintptr_t)(word + 1)))
      return 0;
    const uintptr_t start = word[0], size = word[1];
    if (start > size && start < frame && frame < descriptor &&
        start + size - descriptor - 1 < LARGEST_TOP)
      return start;
  }
  return 0;
}

void mp_dead_stack_clear_all(void) {
  const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
  const uintptr_t start = mp_clears_stale ? find_stack_start(frame) : 0;
  if (!start || frame - start < (size_t)2 * TOP_SIZE)
    return;
  mp_clear_resident((char *)start, frame - OWN_FRAMES - start);
  clear_top();
}
