// LLVM's raw memory profile, versions 1 to 5. docs/reference/file-format.md draws the whole file.
//
// Invariant: every number is little-endian. Each section starts on a multiple of 8 bytes from its
//            header, but the records inside a section are packed.
// A file is one or more profiles back to back.
#ifndef MEMPROF_RAW_FORMAT_H
#define MEMPROF_RAW_FORMAT_H

#include <stdint.h>

#define MEMPROF_RAW_MAGIC UINT64_C(0xff6d70726f667281)

enum {
  MEMPROF_RAW_VERSION_OLDEST = 1,
  MEMPROF_RAW_VERSION_DENSITIES = 2,
  MEMPROF_RAW_VERSION_BUILD_IDS = 3,
  MEMPROF_RAW_VERSION_HISTOGRAMS = 4,
  MEMPROF_RAW_VERSION_SHORT_BUCKETS = 5,
  MEMPROF_RAW_VERSION_NEWEST = 5,
};

enum {
  MEMPROF_RAW_ALIGNMENT = 8,
  MEMPROF_BUILD_ID_CAPACITY = 32,
  // A histogram bucket covers this many bytes of a block.
  MEMPROF_BUCKET_BYTES = 8,
  // A version 5 bucket is 16 bits: an exponent above a mantissa of this width.
  MEMPROF_BUCKET_MANTISSA_BITS = 12,
};

// Offsets count from the start of this header.
struct memprof_raw_header {
  uint64_t magic;
  uint64_t version;
  uint64_t total_size;
  uint64_t segments_offset;
  uint64_t blocks_offset;
  uint64_t stacks_offset;
};

// One executable PT_LOAD segment. Before version 3, `build_id_size` is absent, `build_id` is
// unused, the range is rounded to pages, and `offset` is the file offset.
struct memprof_raw_segment {
  uint64_t start; // Load bias plus p_vaddr, not rounded.
  uint64_t end;
  uint64_t offset; // Load bias.
  uint64_t build_id_size;
  uint8_t build_id[MEMPROF_BUILD_ID_CAPACITY];
};

// The fields of a MemInfoBlock in file order: FIELD(name, bytes, first version, merge rule).
// From version 4 they are followed by a 4-byte bucket count, 8 unused bytes and the buckets.
#define MEMPROF_MEM_INFO_BLOCK_FIELDS(FIELD)                                                       \
  FIELD(alloc_count, 4, 1, SUM)                                                                    \
  FIELD(total_access_count, 8, 1, SUM)                                                             \
  FIELD(min_access_count, 8, 1, MIN)                                                               \
  FIELD(max_access_count, 8, 1, MAX)                                                               \
  FIELD(total_size, 8, 1, SUM)                                                                     \
  FIELD(min_size, 4, 1, MIN)                                                                       \
  FIELD(max_size, 4, 1, MAX)                                                                       \
  FIELD(alloc_timestamp, 4, 1, LATER)                                                              \
  FIELD(dealloc_timestamp, 4, 1, LATER)                                                            \
  FIELD(total_lifetime, 8, 1, SUM)                                                                 \
  FIELD(min_lifetime, 4, 1, MIN)                                                                   \
  FIELD(max_lifetime, 4, 1, MAX)                                                                   \
  FIELD(alloc_cpu_id, 4, 1, LATER)                                                                 \
  FIELD(dealloc_cpu_id, 4, 1, LATER)                                                               \
  FIELD(num_migrated_cpu, 4, 1, SUM)                                                               \
  FIELD(num_lifetime_overlaps, 4, 1, SUM)                                                          \
  FIELD(num_same_alloc_cpu, 4, 1, SUM)                                                             \
  FIELD(num_same_dealloc_cpu, 4, 1, SUM)                                                           \
  FIELD(data_type_id, 8, 1, LATER)                                                                 \
  FIELD(total_access_density, 8, 2, SUM)                                                           \
  FIELD(min_access_density, 4, 2, MIN)                                                             \
  FIELD(max_access_density, 4, 2, MAX)                                                             \
  FIELD(total_lifetime_access_density, 8, 2, SUM)                                                  \
  FIELD(min_lifetime_access_density, 4, 2, MIN)                                                    \
  FIELD(max_lifetime_access_density, 4, 2, MAX)

#endif
