// A process image (image/image.h) of a running process that reads only its resident pages. Reading
// any other page would make the kernel allocate it or fetch it from disk, so those read as zeros.
//
// Invariant: the process is neither stopped nor changed. So two reads may disagree.
// Ownership: the view borrows the regions and modules of the live image.
#pragma once

#include "image/live.h"

#include <glib.h>

struct resident_view {
  struct process_image image; // First, so that the image's functions can find the rest.
  bool has_expired;           // The time is up, and all reads fail.

  // Private.
  const struct live_image *live;
  GArray *ranges; // Of mp_range, by address: the resident pages of the private regions.
  gint64 deadline;
  unsigned reads;
};

// Reads fail once this thread has used `cpu_limit` further microseconds of CPU time. Returns false
// if the pages cannot be listed. Close the view in any case.
bool resident_view_open(struct resident_view *view, struct live_image *live, gint64 cpu_limit);
void resident_view_close(struct resident_view *view);
