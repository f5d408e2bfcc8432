// Writes the extension of a raw profile; see <memprof/extension_format.h>. For raw_writer.c.
//
// Invariant: mp_extension_write() writes exactly mp_extension_size() bytes. `stack_count` is the
//            number of stacks that the source does not leave out.
#pragma once

#include "format/raw_writer.h"

// A row of the table of parts. A part is one thread name's share of a stack's figures.
struct mp_part_row {
  struct memprof_part part;
  struct mp_mib mib;
#define MP_FIGURE(name, rule) uint64_t name;
  MEMPROF_CONTEXT_FIGURES(MP_FIGURE)
#undef MP_FIGURE
};

uint64_t mp_extension_size(const struct mp_profile_source *source, uint64_t stack_count,
                           unsigned version);
void mp_extension_write(struct mp_sink *sink, const struct mp_profile_source *source,
                        uint64_t stack_count, unsigned version);

static inline uint64_t mp_raw_padded(uint64_t size) {
  return (size + MEMPROF_RAW_ALIGNMENT - 1) / MEMPROF_RAW_ALIGNMENT * MEMPROF_RAW_ALIGNMENT;
}

// Writes the zeros that follow a section or chunk of `size` bytes.
static inline void mp_raw_pad(struct mp_sink *sink, uint64_t size) {
  mp_sink_number(sink, 0, mp_raw_padded(size) - size);
}
