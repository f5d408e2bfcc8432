// The bytes of a file of profiles, which may be compressed by gzip, or a pipe.
#pragma once

#include "support/failure.h"

#include <stdint.h>

// Of all that is not mapped.
#define UNPACKED_LIMIT ((uint64_t)2 << 30)

bool begins_like_profile(const char *path);

// It closes `descriptor`. What does not begin like a profile is refused at once, even if it has no
// end.
GBytes *read_contents(int descriptor, GError **error);

// Takes part of the contents out of our resident memory, if it can be had again from its file.
void contents_let_go(const uint8_t *start, const uint8_t *end);

// For a pass over the contents that has come to `at`. `kept` starts where the pass does.
static inline void contents_leave_behind(const uint8_t **kept, const uint8_t *at) {
  enum { STRIDE = 2 << 20 };
  if (at - *kept > STRIDE) {
    contents_let_go(*kept, at);
    *kept = at;
  }
}
