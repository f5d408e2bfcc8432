// An allocator walker finds the live blocks of a heap that was not recorded, by reading the
// allocator's own data structures from a process image. There is one walker for each allocator.
//
// Distributions strip the symbols of those structures, so a walker finds them by their shape and
// checks them against each other.
//
// Invariant: all that a walker reads is untrusted. Whatever the image holds, a walk ends, and takes
//            time and memory in proportion to the image's size.
// Context:   a thread may have been stopped in the middle of the allocator. If the image changes
//            during a walk, as in image/resident_view.h, the walk ends all the same, but what it
//            reports is only an estimate.
#pragma once

#include "image/image.h"

// The memory of one arena or size class, in bytes.
struct bin_usage {
  char name[32];         // As the allocator's users say it, such as "arena 3" or "size class 48".
  uint64_t used;         // In live blocks, at their rounded sizes.
  uint64_t free;         // Ready for new blocks, cached blocks included.
  uint64_t returnable;   // Of `free`: resident pages that a trim would give back to the kernel.
  uint64_t cached;       // Of `free`: what the allocator's own statistics count as in use.
  uint64_t in_top;       // Of `free`: resident pages at the end of an arena, which a trim leaves.
  uint64_t thread_bound; // Of `returnable`: what only the thread that owns it can give back.
  uint64_t arenas;       // How many arenas this stands for.
};

// Where a walker reports what it finds, in any order.
struct walk_output {
  // A live block. The program's pointer is `usable.start`. `size` is what the allocator counts for
  // the block, with any header.
  void (*add_block)(void *context, struct mp_range usable, uint64_t size);
  // Memory that belongs to the allocator: pages for blocks, whether live or free, and its own data.
  // Pointers in it are no roots. Ranges may overlap.
  void (*add_allocator_memory)(void *context, struct mp_range range);
  // Memory that could not be walked, being corrupt, missing or in the middle of a change. Its
  // blocks are not counted, and all pointers in it are roots, so that it causes no false leak.
  void (*add_unwalked)(void *context, struct mp_range range);
  void (*add_usage)(void *context, const struct bin_usage *usage);
  void *context;
};

enum walk_status {
  WALK_ABSENT,          // The process does not use this allocator. Nothing was reported.
  WALK_UNKNOWN_VERSION, // It does, but the layout is not one that we know. Nothing was reported.
  WALK_BUSY,            // A thread is inside the allocator, so a later image may be more complete.
  WALK_DONE,
};

// With WALK_BUSY as with WALK_DONE, every reported block is truly live.
typedef enum walk_status walk_function(const struct process_image *image,
                                       const struct walk_output *output);

#define WALKER(function, name) walk_function function;
#include "heap/allocators/walkers.def"
#undef WALKER

struct allocator_walker {
  const char *name;
  walk_function *walk;
};

// All walkers, and then one without a name. A process may use several allocators at once.
extern const struct allocator_walker allocator_walkers[];

// For a walker: whether the region may hold a module's global variables. It is a writable part of
// the module's file, or the anonymous region after that, which begins with the rest of .bss. The
// kernel may have merged that region with a later mapping of any size.
bool is_static_data(const struct process_image *image, const struct image_region *region);

// For add_unwalked(): memory that the allocator counts and that the walker could not locate. The
// range has the right size, at an address where nothing can be mapped.
static inline struct mp_range unlocated_memory(uint64_t size) {
  return (struct mp_range){UINT64_C(1) << 62, mp_min(size, UINT64_C(1) << 61)};
}

// The bytes of the whole pages in `range` that are resident, or all of them if that is unknown.
uint64_t resident_pages_in(const struct process_image *image, struct mp_range range,
                           uint64_t page_size);

// How many links and headers a walker may follow: one for each word of writable memory. No sound
// heap needs more, and the limit ends a walk through lists that share their tails.
uint64_t walk_step_limit(const struct process_image *image);

// The greatest page size, up to 64 KiB, to which all regions are aligned.
uint64_t guess_page_size(const struct process_image *image);

// False if every thread is known to be in a system call that no allocator makes in the middle of a
// change. A heap that is inconsistent is then corrupt, and a later image would be no better.
bool may_be_in_allocator(const struct process_image *image);

// Whether a thread was stopped in the code of the module whose static data is in `region`, with a
// register that points into `variable`. This finds a thread that changes it without a lock.
bool is_in_use_by_thread(const struct process_image *image, const struct image_region *region,
                         struct mp_range variable);
