// Idle memory in a profile's extension. docs/reference/file-format.md gives the meaning of every
// byte, and extension_format.h the rules by which the format grows.
//
// A *watched* block is a sampled block whose pages are checked for accesses. Time is divided into
// *periods*, each at least as long as the threshold. Memory is *idle* if nothing has read or
// written it in the last complete period, or since.
#ifndef MEMPROF_IDLE_FORMAT_H
#define MEMPROF_IDLE_FORMAT_H

#include <stdint.h>

enum {
  MEMPROF_CHUNK_IDLE = 48,        // Table of one memprof_idle. Absent without --idle.
  MEMPROF_CHUNK_IDLE_STACKS = 49, // Table of memprof_idle_stack.
};

// From MEMPROF_IDLE_TOO_SHORT on, each value is a reason why there are no figures.
enum memprof_idle_status {
  MEMPROF_IDLE_OFF,
  MEMPROF_IDLE_DONE,
  MEMPROF_IDLE_TOO_SHORT, // No period was complete.
  MEMPROF_IDLE_ALLOCATOR, // The allocator cannot safely give a block pages of its own.
  MEMPROF_IDLE_NO_ACCESS, // The referenced bits could not be cleared or read.
  MEMPROF_IDLE_SWAP,      // The process can be swapped out.
  MEMPROF_IDLE_MIXED,     // Only in a merge: the inputs differ in threshold, or one had no --idle.
};

struct memprof_idle {
  uint64_t status;    // A memprof_idle_status.
  uint64_t threshold; // The argument of --idle, in milliseconds.
  uint64_t periods;   // How many were complete.
  uint64_t time;      // Of the last reading, in milliseconds since the runtime started.
  uint64_t span;      // The milliseconds from the start of the last complete period to `time`.
};

enum memprof_idle_kind {
  MEMPROF_IDLE_BLOCKS,   // `id` is that of a part, or of a stack without parts.
  MEMPROF_IDLE_MAPPINGS, // `id` is the index of a row of MEMPROF_CHUNK_RESIDENT_STACKS, from 0.
};

// Rows with the same kind and id add up. Errors add in quadrature.
struct memprof_idle_stack {
  uint64_t kind; // A memprof_idle_kind.
  uint64_t id;
  // Estimates of the idle bytes, and of all live bytes whose use is known, which include them. For
  // mappings, both are resident bytes.
  uint64_t idle, observed;
  uint64_t idle_error, observed_error; // Their standard errors: square roots of the variances.
  uint64_t live_samples, idle_samples; // The watched live blocks, and those with idle bytes.

  // The rest is 0 for mappings. It covers every watched block, live or freed, and has no weights.
  uint64_t samples;
  uint64_t lifetime; // The sum of their lifetimes, in milliseconds.
  // The part of `lifetime` that lies in periods which began after the allocation and had a reading.
  // So it lacks the period in which a block is first filled, and all of a short life.
  uint64_t watched_time;
  uint64_t idle_time; // The part of `watched_time` without an access. A large block counts by page.
  uint64_t watched_samples; // Those of `samples` that have some watched time.
};

#endif
