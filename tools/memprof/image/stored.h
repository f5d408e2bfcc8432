// A process image whose memory lies in files: the part that a core (image/core.h) and a copy of a
// running process (image/copy.h) have in common.
//
// Each address is in one of four states:
//
//   stored      The core or the copy has it, or it is a page of a binary that was never changed.
//   untouched   The process never wrote to it. It reads as zeros.
//   missing     It cannot be read, and may hold pointers. See `missing`.
//   unreadable  It cannot be read, and holds no pointer: it is unmapped, device memory, or an
//               unchanged page of a file that we do not have.
//
// Invariant: the image never changes, and writing to it fails. Reading maps nothing, so the stored
//            memory does not count in our RSS.
#pragma once

#include "image/image.h"
#include "symbolize/elf_file.h"

// Why memory is missing.
enum missing_cause {
  MISSING_TRUNCATED, // The core ends before it.
  // The core leaves it out, as for MADV_DONTDUMP or coredump_filter. The kernel also leaves out a
  // mapping that was never touched, and its core does not tell which is the case.
  MISSING_NOT_DUMPED,
  MISSING_SWAPPED,    // It is swapped out, and reading it would make it resident.
  MISSING_UNREADABLE, // The kernel refused to read it, as for memfd_secret().
  MISSING_CAUSES,
};

struct stored_image {
  struct process_image image; // First, so that the image's functions can find the rest.
  struct mp_list threads;     // Of mp_stopped_thread. With `registers`, they are for root_facts.
  struct mp_list registers;   // Of uintptr_t.
  // The number of threads whose registers are unknown: those that a pause has left waiting, which
  // are listed without them, or 1 for a core whose notes are cut off.
  size_t unknown_threads;
  bool lacks_only_registers; // The stacks and thread pointers of all those threads are known.
  GArray *missing;           // Of mp_range.
  uint64_t missing_bytes[MISSING_CAUSES];

  // The source fills these in for the image's functions.
  int descriptor; // Of the file. Borrowed.
  bool
      has_absent_pages; // The file may have zeros for pages that were not resident, as a core does.
  struct mp_list details;  // Of image_region_details.
  GArray *kernel_pointers; // Of uintptr_t.

  // Private.
  GArray *pieces;
  GHashTable *binaries; // Of elf_file, by the address of the module.
};

// Whether the image has all that may hold a pointer. If not, no block can be called lost.
static inline bool stored_image_has_all_roots(const struct stored_image *stored) {
  return !stored->missing->len && !stored->unknown_threads;
}

// Where glibc's libc is loaded. Empty if it is not.
struct mp_range stored_image_libc(const struct stored_image *stored);

// The module's binary, or NULL if it was not found. The image owns it. `*bias` is the difference
// between an address in the process and the same address in the file.
const struct elf_file *stored_image_binary(const struct stored_image *stored,
                                           const struct image_module *module, uint64_t *bias);

// Visits the parts of `range` that the core or the copy itself has data for. No other readable
// memory holds pointers.
void stored_image_for_each_used(const struct stored_image *stored, struct mp_range range,
                                void (*visit)(void *context, struct mp_range pages), void *context);

// The rest is for the sources, which call these in this order.

// Begins an empty image over the file `descriptor`, which is borrowed.
void stored_image_open(struct stored_image *stored, int descriptor);

// Each of these two adds memory that lies above all that they have added before.
void stored_image_add_data(struct stored_image *stored, struct mp_range range, uint64_t offset);
void stored_image_add_untouched(struct stored_image *stored, struct mp_range range);

void stored_image_add_missing(struct stored_image *stored, struct mp_range range,
                              enum missing_cause cause);

// Serves the module's memory from `binary`, where it is neither stored nor missing. Takes over
// `binary`, which may be NULL.
void stored_image_add_binary(struct stored_image *stored, const struct image_module *module,
                             struct elf_file *binary);

// Does nothing if the image is all zeros, and leaves it so.
void stored_image_close(struct stored_image *stored);
