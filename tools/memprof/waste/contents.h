// Reads the contents of blocks for comparison, without the bytes that have no meaning: the holes
// between fields, and what follows the text in an array of char.
//
// Invariant: contents and their hashes stay in this folder's memory. The hash has a random key, so
//            a process cannot choose contents that collide. Pages that the process has never used
//            are not read, and all reads together are within the limit of heap/memory.h.
#pragma once

#include "heap/memory.h"
#include "types/type.h"

enum { LARGEST_PIECE = 64 * 1024 }; // The most bytes in one read, and the largest type compared.

struct content_reader {
  // The reader has its own view of the memory, so that reaching its limit cannot fail the leak
  // scan.
  struct heap_memory memory;
  uint64_t key;
  GHashTable *masks;            // From a type to its `struct mask`.
  const struct type *last_type; // Neighbours often have one type, so its mask is kept at hand.
  const struct mask *last_mask;
  size_t mask_bytes;
  uint8_t buffer[LARGEST_PIECE];
};

// Returns NULL if the image's regions cannot be listed.
struct content_reader *content_reader_new(const struct process_image *image,
                                          struct spill_space *space);
void content_reader_free(struct content_reader *reader);

// Returns a copy of at most LARGEST_PIECE bytes, which lasts until the next call. If `type` is not
// NULL, the range begins with objects of that type, and their meaningless bytes are zeros in the
// copy. Returns NULL if a part of the range is unused or cannot be read.
const uint8_t *read_contents_of(struct content_reader *reader, struct mp_range range,
                                const struct type *type);

// Mixes bytes into a hash. The first `hash` is the reader's key.
uint64_t hash_bytes(uint64_t hash, const uint8_t *bytes, size_t size);

bool is_all_zeros(const uint8_t *bytes, size_t size);

// Returns the length of the zero-terminated text at `bytes`, or SIZE_MAX if there is none: if there
// is no zero, or a control character other than white space comes first.
size_t text_length(const uint8_t *bytes, size_t size);
