// The source of a process image (image/image.h) that is a copy of a running process at one moment.
// The process is stopped only while the copy is completed, and the analysis then takes its time.
//
// The pages are first copied to a temporary file while the process runs (pre-copy, as in the live
// migration of virtual machines). During the pause they are read once more, and only those that
// have changed are written. So the pause depends on the speed of memory, and hardly on that of the
// disk.
//
// Invariant: the process is only read. No page that is untouched, swapped out or device memory is
//            read, and pages that it shares with a forked child stay shared.
#pragma once

#include "image/page_copy.h"
#include "image/pause.h"

// It starts as zeros, but for `pause.live`, and must not be moved.
struct process_copy {
  struct stored_image stored; // The image is `stored.image`.
  struct pause pause;         // Has the process, and says for how long it was stopped.
  struct page_copy pages;     // Its `file` says where the copy is, and whether that is in memory.
};

// Takes the copy. Call it again for a later moment, as after WALK_BUSY: that replaces the image,
// and costs one more pause. An error gives the cause, but not the process's id. After an error
// there is no image, and the process is unharmed.
bool process_copy_take(struct process_copy *copy, GError **error);

// Call it in any case.
void process_copy_close(struct process_copy *copy);
