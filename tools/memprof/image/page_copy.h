// Copies pages of a running process into a temporary file, in passes. A pass writes only the pages
// that differ from the last pass, which it tells by a hash of each page. So the first pass can run
// beside the process and wait for the disk, and a later pass does little more than read.
//
// Invariant: after a pass, the file has each page of that pass as it was read. The hash has a
//            random key, so whatever the process writes, a change goes unseen with a probability
//            of 2^-64.
// Memory:    16 bytes for each page of 4 KiB, and one buffer.
#pragma once

#include "image/stored.h"
#include "support/scratch_file.h"

struct page_copy {
  struct scratch_file file;

  // Private.
  GArray *runs, *old_runs; // Where this pass and the last have put their pages.
  size_t next_old_run;
  GArray *hashes; // Of each page in the file.
  uint64_t *key;
  char *buffer;
};

// `size` is how many bytes are expected. Close the copy in any case.
bool page_copy_open(struct page_copy *copy, uint64_t size, GError **error);
void page_copy_close(struct page_copy *copy);

// Begins a pass. Images of earlier passes must no longer be read.
void page_copy_begin(struct page_copy *copy);

// Reads the process's memory, like pread().
typedef ssize_t page_reader(void *context, uint64_t at, void *to, size_t size);

// Copies `pages` of the process, which lie above all others of this pass, and adds them to `to`. It
// stops early at a page that cannot be read, or after a few hundred KiB. Returns the number of
// bytes copied, or -1 if the file cannot be written.
ssize_t page_copy_add(struct page_copy *copy, page_reader *read, void *context,
                      struct mp_range pages, struct stored_image *to, GError **error);
