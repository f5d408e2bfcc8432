// A temporary file for data as large as a heap. It has no name, so no other user can open it, and
// it disappears however the tool ends.
//
// Invariant: the file is on a disk, or else in memory of which plenty is free. Writing never fills
//            the file system, which the inspected service may be using too.
#pragma once

#include "support/failure.h"

#include <stdint.h>

struct scratch_file {
  int descriptor;
  const char *folder;
  bool is_in_memory; // No disk had room, so the file is on a tmpfs and counts as memory in use.

  // Private.
  uint64_t written;
  uint64_t allowance; // The bytes that may be written before the room is checked again.
};

// Creates the file in $TMPDIR if that is set, and otherwise in /var/tmp, /tmp, the working folder
// or /dev/shm: in the first that has room for `size` bytes. On failure `descriptor` is -1.
bool scratch_file_open(struct scratch_file *file, uint64_t size, GError **error);

// Fails if too little room would be left.
bool scratch_file_write(struct scratch_file *file, uint64_t offset, const void *bytes, size_t size,
                        GError **error);

// Extends the file with a hole, which reads as zeros and takes no room.
bool scratch_file_extend(struct scratch_file *file, uint64_t size, GError **error);
