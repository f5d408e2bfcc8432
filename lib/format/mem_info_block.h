// Arithmetic on a MemInfoBlock (MIB), LLVM's record of the totals of all blocks from one stack.
//
// Invariant: every field is 64 bits wide here and is narrowed, saturating, only when written.
// Context:   calls no libc function; runs in signal handlers and in the tool.
#pragma once

#include <memprof/raw_format.h>
#include <stddef.h>
#include <stdint.h>

struct mp_mib {
#define MP_FIELD(name, bytes, since, rule) uint64_t name;
  MEMPROF_MEM_INFO_BLOCK_FIELDS(MP_FIELD)
#undef MP_FIELD
};

// Makes `mib` the totals of no blocks.
void mp_mib_clear(struct mp_mib *mib);

// Adds `other` to `mib`. Fields about the last block come from the side with the later free.
void mp_mib_merge(struct mp_mib *mib, const struct mp_mib *other);

// Sets the fixed lifetime access density that totals without access counts have.
void mp_mib_mark_uncounted(struct mp_mib *mib);

// The bytes of a MemInfoBlock in a file, without its buckets.
size_t mp_mib_file_size(unsigned version);

// Converts a histogram count to version 5's 16-bit floating-point form.
uint16_t mp_bucket_encode(uint64_t count);
uint64_t mp_bucket_decode(uint16_t encoded);
