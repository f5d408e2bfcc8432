// A bounds-checked reader for the number encodings of .eh_frame.
//
// Invariant: a read past the end gives zero, sets `failed` and leaves nothing more to read.
#pragma once

#include "base/compiler.h"

struct mp_cursor {
  uintptr_t at;
  uintptr_t end;
  bool failed;
};

static inline uint64_t mp_cursor_fail(struct mp_cursor *cursor) {
  cursor->at = cursor->end;
  cursor->failed = true;
  return 0;
}

// Splits off the next `size` bytes.
static inline struct mp_cursor mp_cursor_take(struct mp_cursor *cursor, uint64_t size) {
  if (size > cursor->end - cursor->at)
    size = mp_cursor_fail(cursor);
  cursor->at += size;
  return (struct mp_cursor){cursor->at - size, cursor->at, cursor->failed};
}

// Reads a little-endian number of `size` bytes.
static inline uint64_t mp_cursor_fixed(struct mp_cursor *cursor, size_t size) {
  struct mp_cursor bytes = mp_cursor_take(cursor, size);
  uint64_t value = 0;
  while (bytes.end > bytes.at)
    value = value << 8 | *(const uint8_t *)--bytes.end;
  return value;
}

static inline uint8_t mp_cursor_byte(struct mp_cursor *cursor) {
  return (uint8_t)mp_cursor_fixed(cursor, 1);
}

// A signed result is in two's complement, so that arithmetic on any input is defined.
static inline uint64_t mp_cursor_leb128(struct mp_cursor *cursor, bool is_signed) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    uint8_t byte = mp_cursor_byte(cursor);
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (!(byte & 0x80))
      return is_signed && byte & 0x40 && shift + 7 < 64 ? value | UINT64_MAX << (shift + 7) : value;
  }
  return mp_cursor_fail(cursor);
}

static inline uint64_t mp_cursor_unsigned(struct mp_cursor *cursor) {
  return mp_cursor_leb128(cursor, false);
}

static inline uint64_t mp_cursor_signed(struct mp_cursor *cursor) {
  return mp_cursor_leb128(cursor, true);
}

enum { MP_OPERATION_DEREF = 0x06, MP_OPERATION_BREG0 = 0x70 };

// DW_EH_PE_*: a form in the low four bits, and what it is relative to in the next three.
enum {
  MP_POINTER_WORD = 0x00,
  MP_POINTER_ULEB128 = 0x01,
  MP_POINTER_UDATA2 = 0x02,
  MP_POINTER_UDATA4 = 0x03,
  MP_POINTER_UDATA8 = 0x04,
  MP_POINTER_SLEB128 = 0x09,
  MP_POINTER_SDATA2 = 0x0a,
  MP_POINTER_SDATA4 = 0x0b,
  MP_POINTER_SDATA8 = 0x0c,
  MP_POINTER_FORM = 0x0f,
  MP_POINTER_FROM_HERE = 0x10,
  MP_POINTER_FROM_INDEX = 0x30,
  MP_POINTER_BASE = 0x70,
};

// Reads a pointer in one of the encodings above.
static inline uint64_t mp_cursor_pointer(struct mp_cursor *cursor, uint8_t encoding) {
  uint64_t base = 0;
  if ((encoding & MP_POINTER_BASE) == MP_POINTER_FROM_HERE)
    base = cursor->at;
  else if (encoding & MP_POINTER_BASE)
    return mp_cursor_fail(cursor);
  switch (encoding & MP_POINTER_FORM) {
  case MP_POINTER_WORD:
  case MP_POINTER_UDATA8:
  case MP_POINTER_SDATA8:
    return base + mp_cursor_fixed(cursor, 8);
  case MP_POINTER_UDATA2:
    return base + mp_cursor_fixed(cursor, 2);
  case MP_POINTER_UDATA4:
    return base + mp_cursor_fixed(cursor, 4);
  case MP_POINTER_SDATA2:
    return base + (uint64_t)(int16_t)mp_cursor_fixed(cursor, 2);
  case MP_POINTER_SDATA4:
    return base + (uint64_t)(int32_t)mp_cursor_fixed(cursor, 4);
  case MP_POINTER_ULEB128:
    return base + mp_cursor_unsigned(cursor);
  case MP_POINTER_SLEB128:
    return base + mp_cursor_signed(cursor);
  default:
    return mp_cursor_fail(cursor);
  }
}
