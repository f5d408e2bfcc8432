// Buffered output of bytes to any destination, through a buffer that the caller provides.
//
// Invariant: after the first failure nothing more is delivered and `error` keeps its cause, so
//            writers check once, at the end.
// Context:   calls no libc function.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct mp_sink {
  // Takes all the bytes and returns 0, or returns an errno value.
  int (*deliver)(void *destination, const char *bytes, size_t size);
  void *destination;
  char *buffer;
  size_t capacity; // At least 8.
  size_t used;
  uint64_t delivered; // Bytes that have left the buffer.
  int error;
};

// Returns `error`.
int mp_sink_flush(struct mp_sink *sink);

void mp_sink_bytes(struct mp_sink *sink, const void *bytes, size_t size);

// Writes `value` as `width` little-endian bytes, or the largest number that they can hold.
static inline void mp_sink_number(struct mp_sink *sink, uint64_t value, size_t width) {
  if (sink->capacity - sink->used < sizeof value)
    mp_sink_flush(sink);
  if (width < sizeof value && value >> (8 * width))
    value = UINT64_MAX;
  __builtin_memcpy(sink->buffer + sink->used, &value, sizeof value);
  sink->used += width;
}

static inline void mp_sink_word(struct mp_sink *sink, uint64_t value) {
  mp_sink_number(sink, value, sizeof value);
}

static inline uint64_t mp_sink_position(const struct mp_sink *sink) {
  return sink->delivered + sink->used;
}
