// The source of a process image (image/image.h) for a running process. It reads /proc, and reaches
// the threads through ptrace.
//
// Invariant: the image stays with the program that the process ran when it was opened. After an
//            exec, all reads and writes fail.
#pragma once

#include "image/image.h"

struct live_image {
  struct process_image image; // First, so that the image's functions can find the rest.
  int folder;                 // In /proc: of the process, or of a thread of it. Borrowed.
  int memory;                 // The file `mem` in that folder.
  struct mp_regions *pass;    // Over the memory map, from the last `list_regions`. Or NULL.
  // NULL, or the image_region_details of a process that cannot have changed its memory since they
  // were read. `list_regions` then copies them. Borrowed.
  const struct mp_list *known_regions;

  // Only after live_image_open_threads().
  int pidfd; // Borrowed.
  bool may_copy_sockets;
  uint64_t finishing_code; // Where the process has a copy of mp_finishing_code, or 0.
  struct mp_stopper stopper;
};

// `live` starts as zeros. `mode` is O_RDONLY or O_RDWR. Sets errno if it fails.
bool live_image_open(struct live_image *live, int folder, int mode);

// The same, but the image has no `regions` or `modules` until live_image_refresh().
bool live_image_open_memory(struct live_image *live, int folder, int mode);

// Adds the threads to the image. `folder` is that of the process itself, and is borrowed.
void live_image_open_threads(struct live_image *live, int process, int folder, int pidfd);

// Does nothing if the image is not open.
void live_image_close(struct live_image *live);

// Reads the regions and modules again. Pointers to the old ones become invalid.
void live_image_refresh(struct live_image *live);

// Returns our own copy of a descriptor of that thread, or -1 with errno set.
int live_image_copy_descriptor(const struct live_image *live, int thread, int number);
