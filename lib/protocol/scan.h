// What a recorded process tells the leak scan, which runs outside it (tools/memprof/heap).
//
// The runtime keeps `struct mp_scan_facts` true at all times, so the process can be scanned at any
// moment without its help. At a dump it adds `struct mp_scan_call`, and has one of these scan it:
//
// - The collector. The process stores the call's address in its ledger's mp_requests, increments
//   `scans_asked`, and waits for that number in `scans_done`. The collector keeps the rows.
// - The scan program, which is embedded in the runtime. The process starts it, and sends an
//   mp_scan_job to its descriptor 0. The program answers with mp_scan_messages.
//
// All addresses are those of the recorded process.
#pragma once

#include "ledger/layout.h"
#include "protocol/scan_stop.h"

#include <elf.h>

// Where the block store's tables are. The headers in blocks/ give their layout.
struct mp_store_place {
  enum { MP_ADDRESS_TABLE = 1, MP_SLAB_HEAP } kind;
  union {
    struct {
      uintptr_t branches, chunks, newest_wide;
    } table;
    struct {
      uintptr_t layout, end_of_used;
    } slabs;
  };
};

// A range given to __lsan_register_root_region(). It is linked with a releasing exchange, and never
// taken out.
struct mp_root_region {
  struct mp_range range;
  int64_t count; // It is a root while this is positive.
  struct mp_root_region *older;
};

// The shape of the table at `class_sizes`: a uint16_t for each step of the requested size.
enum { MP_SCAN_CLASS_STEP = 8, MP_SCAN_CLASS_COUNT = 512 };

struct mp_scan_facts {
  uintptr_t ledger_view; // The process's mp_ledger_view.
  uint64_t first_key;    // As in struct mp_ledger.
  struct mp_store_place store;
  struct mp_thread_layout layout; // All zeros if it has failed a check.
  struct mp_range libc;
  struct mp_range allocator; // Its module, if that is not libc.
  uintptr_t finishing_code;
  struct mp_root_region *newest_root_region;
  // Set once the program has asked for a block's usable size, and so may store pointers beyond the
  // size that it requested. One of the next two fields then gives the usable size.
  uint8_t uses_slack;
  uint8_t has_chunk_headers; // The blocks are glibc's.
  uintptr_t class_sizes;     // 0 if the program cannot use more than it requested.
};

// The ELF note by which `memprof inspect` finds mp_scan_facts, even in a stripped program.
#define MP_SCAN_NOTE_NAME "memprof"
enum { MP_SCAN_NOTE_TYPE = 1 };
struct mp_scan_note {
  Elf64_Nhdr header;
  char name[sizeof MP_SCAN_NOTE_NAME];
  uint32_t version; // MP_GREETING_VERSION, which tells builds apart.
  int32_t distance; // From this field to the facts.
};

// The state of the threads at a dump.
struct mp_scan_call {
  uintptr_t facts;
  struct mp_stopped_thread caller;
  struct mp_range unused; // On the caller's stack: our frames, and what returned calls have left.
  // 0 if the process could not stop its other threads. The lists below are then empty.
  uint8_t are_others_stopped;
  uint8_t wants_retention;
  uintptr_t threads, registers; // The lists of struct mp_threads.
  size_t thread_count, register_count;
};

// One row of a scan's result. For a thread, whoever stores the row turns the name into the subject.
struct mp_scan_row {
  struct memprof_holder retainer;
  char thread_name[MP_THREAD_NAME_SIZE];
};

static inline bool mp_is_held_by_thread(const struct memprof_holder *row) {
  return row->kind == MEMPROF_HOLDER_THREAD || row->kind == MEMPROF_HOLDER_THREAD_LOCAL;
}

// Returns why a scan would give a wrong result, or MEMPROF_MARKING_OFF if it would not: a block
// that is not in the store may have the only pointer to one that is.
static inline enum memprof_marking mp_scan_obstacle(const struct mp_ledger_header *header) {
  return header->run.sample_interval                 ? MEMPROF_MARKING_SAMPLED
         : MP_LOAD(header->malloc.unrecorded_blocks) ? MEMPROF_MARKING_NO_MEMORY
                                                     : MEMPROF_MARKING_OFF;
}

enum { MP_SCAN_CALL_NUMBERS = 512 }; // The scan program makes no system call with a higher number.

// The process opens its own files in /proc, because another process may not be allowed to. A
// process that is not dumpable cannot open `memory` and `pages` either. They are then negative.
struct mp_scan_job {
  struct mp_scan_call call;
  int folder, regions, memory, pages; // Descriptors: of its folder, `smaps`, `mem` and `pagemap`.
  size_t page_size;
  uintptr_t stack;                                 // An address in the main thread's stack.
  uint8_t is_call_forbidden[MP_SCAN_CALL_NUMBERS]; // By the seccomp filters that it inherits.
};

struct mp_scan_message {
  enum {
    // For want of `memory`. The reply is a size_t with the number of readable bytes at the start of
    // `range`, and then those bytes.
    MP_SCAN_READ,
    // For want of `pages`. The reply is as for MP_SCAN_READ, but has the result of mincore().
    MP_SCAN_ASK_PAGES,
    MP_SCAN_RESULT, // The last message. `row_count` rows follow it.
  } kind;
  struct mp_range range;
  enum memprof_marking scan, retention;
  size_t row_count;
};

enum { MP_SCAN_MOST_PAGES = 4096 }; // In one MP_SCAN_ASK_PAGES.
