// Gets the bytes of one input. A plain file is mapped, and its pages are evicted as they are read,
// so that a large profile takes little memory. A gzip file or a pipe is copied into memory.
#pragma once

#include "profile/raw_parts.h"

// The most bytes that one compressed file or pipe may have.
#define UNPACKED_LIMIT ((uint64_t)2 << 30)

bool begins_like_profile(const char *path);

struct contents {
  GBytes *bytes;  // NULL after a failure.
  bool is_mapped; // Otherwise the bytes were copied into memory.
};

// Closes `descriptor`. A stream that does not begin like a profile is refused at once, even if it
// never ends.
struct contents read_contents(int descriptor, GError **error);

// Starts a pass of this thread over the contents, and returns their bytes.
struct byte_range contents_begin_pass(struct contents contents);

// Ends the pass, and takes a mapped file's pages out of our resident memory.
void contents_end_pass(void);

// Takes part of the current pass's contents out of our resident memory, if they are a mapped file.
// They stay readable, since the kernel pages them in again.
void contents_evict(const uint8_t *start, const uint8_t *end);

// Evicts what a pass has read, each time that it has advanced far enough to be worth a system call.
// `at` is the pass's position, and `*kept` the first byte that has not been evicted.
static inline void contents_evict_behind(const uint8_t **kept, const uint8_t *at) {
  enum { STRIDE = 2 << 20 };
  if (at - *kept > STRIDE) {
    contents_evict(*kept, at);
    *kept = at;
  }
}
