// The source of a process image (image/image.h) for a core file: from the kernel, from gcore, or
// compressed by systemd-coredump, and from either processor.
//
// A core says less than /proc. It has no RSS, and does not name the region "[heap]". A region's
// `inode` only tells files apart, and `is_shared` is set only for shared memory that has no file.
// A core has no names of threads, and not the pointers that the kernel held, such as epoll's.
//
// Invariant: the core is untrusted. A truncated core opens, and image/stored.h lists what it lacks.
// Limits:    2,097,152 segments, 256 MiB of notes, and 1 TiB after unpacking.
#pragma once

#include "image/core_modules.h"
#include "image/core_notes.h"
#include "support/scratch_file.h"

struct core_image {
  struct stored_image stored; // The image is `stored.image`.
  struct core_notes notes;    // The processor, pid, signal, threads and auxiliary vector.
  char *command;              // The arguments, joined by spaces. It may be empty.
  GArray *modules;            // Of core_module, in the order of the image's modules.
  struct timespec date;       // When the file was written.
  bool is_truncated;
  // Some notes are cut off or malformed. gcore writes them last, so its cores lose them first.
  bool lacks_notes;
  // gcore leaves no trace of a mapping with MADV_DONTDUMP. Such a mapping is listed as missing only
  // if it is a stack or has globals. inspect/hidden_mappings.h looks for the others.
  bool is_from_debugger;

  int descriptor; // Private.
};

// `places` says where else to look for binaries. An error names the file and the cause. The core
// must be closed only after a success.
bool core_image_open(struct core_image *core, const char *path, const struct search_places *places,
                     GError **error);
void core_image_close(struct core_image *core);
