// The process image: the tool's one view of another process. It has the process's memory regions,
// their contents, its modules (the program and its libraries), and its threads and their registers.
//
// A source opens an image and fills it in. image/live.h is the source for a running process. Code
// that only reads an image needs this header alone, and works with any source.
//
// Invariant: `regions` and `modules` are sorted by address, and no two regions overlap. All that
//            comes from the process is untrusted input.
// Ownership: one thread at a time.
// Context:   image.c and live.c use neither GLib nor elfutils. image/module_file.h does.
#pragma once

#include "protocol/scan_stop.h"
#include "resident/memory_map.h"

// One mapping of the process.
struct image_region {
  struct mp_range range;
  uint64_t offset, inode; // Of the mapped file, or 0.
  bool is_executable;
  const char *path; // Without " (deleted)". It may be empty, or a name such as "[stack]".
  bool is_writable, is_shared;
};

// A file that is mapped from its beginning and has code.
struct image_module {
  struct mp_range range; // Covers all its regions.
  const char *path;
  const struct image_region *first;
};

// A region with all that the leak scan needs to know about it.
struct image_region_details {
  struct mp_region region;
  uint32_t part; // From mp_region_part().
};

typedef void image_pointer_visitor(void *context, uintptr_t pointer);

// The source sets all fields. Memory is accessed through the two functions, which return the number
// of bytes copied, or -1, like pread() and pwrite(). A result of 0 means that the process has gone.
struct process_image {
  ssize_t (*read)(const struct process_image *image, uint64_t at, void *to, size_t size);
  ssize_t (*write)(const struct process_image *image, uint64_t at, const void *from, size_t size);
  // For the leak scan, while the threads are stopped. Appends image_region_details to `list`, by
  // address. Returns false on failure, as does the next function.
  bool (*list_regions)(const struct process_image *image, struct mp_list *list);
  // Visits, by address, the pages of one of those regions that may contain data.
  bool (*for_each_used)(const struct process_image *image, const struct mp_region *region,
                        mp_page_range_visitor *visit, void *context);
  // Returns how much of `pages` is resident. May be NULL.
  uint64_t (*resident_bytes)(const struct process_image *image, struct mp_range pages);
  // Visits values that the kernel keeps for the program, and will hand back. May be NULL.
  void (*for_each_kernel_pointer)(const struct process_image *image, image_pointer_visitor *visit,
                                  void *context);
  struct mp_list regions;             // Of image_region.
  struct mp_list modules;             // Of image_module.
  const struct image_module *program; // NULL if it is not known.
  struct mp_arena paths;
  // For an image that does not change: its threads, of mp_stopped_thread (protocol/scan_stop.h),
  // and the words of their registers. NULL if the threads run.
  const struct mp_list *stopped, *registers;
  struct mp_stopper *threads; // Lists threads, and has their registers while they are stopped.
};

// Returns false unless all the bytes could be read, as after the process has ended or called exec.
bool image_read(const struct process_image *image, uint64_t address, void *bytes, size_t size);

// Returns false unless all the bytes could be written. Read-only code can be written too.
bool image_write(const struct process_image *image, uint64_t address, const void *from,
                 size_t size);

// Reads up to `capacity` words from `address`, rounded down to a word, and stops at unreadable
// memory. Returns the number of words.
size_t image_read_words(const struct process_image *image, uint64_t address, uint64_t *words,
                        size_t capacity);

// For bsearch(): compares an address with an element that begins with an mp_range.
int compare_with_range(const void *address, const void *element);

// NULL if nothing is mapped at `address`.
const struct image_region *image_region_at(const struct process_image *image, uint64_t address);

// For a source: frees the regions and modules. Pointers to them become invalid.
void image_clear(struct process_image *image);

// For a source: appends a region, and copies its path.
void image_add_region(struct process_image *image, struct image_region region);

// For a source, after the last region: groups the regions into modules. The module that contains
// `entry_point` is the program.
void image_find_modules(struct process_image *image, uint64_t entry_point);

#define FOR_EACH_REGION(region, image)                                                             \
  for (const struct image_region *region = (image)->regions.items;                                 \
       (region) &&                                                                                 \
       (region) < (const struct image_region *)(image)->regions.items + (image)->regions.count;    \
       (region)++)

#define FOR_EACH_THREAD(thread, image)                                                             \
  for (const struct mp_stopped_thread *thread = (image)->stopped ? (image)->stopped->items : NULL; \
       (thread) && (thread) < (const struct mp_stopped_thread *)(image)->stopped->items +          \
                                  (image)->stopped->count;                                         \
       (thread)++)

#define FOR_EACH_MODULE(module, image)                                                             \
  for (const struct image_module *module = (image)->modules.items;                                 \
       (module) &&                                                                                 \
       (module) < (const struct image_module *)(image)->modules.items + (image)->modules.count;    \
       (module)++)
