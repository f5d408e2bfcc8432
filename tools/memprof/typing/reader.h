// Reads the words of objects, for code that follows pointers which may be garbage.
//
// Invariant: any address may be read. Device memory and the unused pages of writable memory read as
//            zeros and are not touched, so the kernel allocates nothing for the process.
#pragma once

#include "heap/memory.h"
#include "image/cache.h"

#include <glib.h>

// A variable that lies in registers, or in pieces, is put together in `assembled`. It then has an
// address from here on, which no process can map.
#define ASSEMBLED_START (UINT64_C(1) << 62)

// It must not be moved.
struct object_reader {
  struct process_image guarded; // First, so that its function can find the rest.
  struct heap_memory *memory;
  struct image_cache *cache;
  GByteArray *assembled;
};

void object_reader_open(struct object_reader *reader, struct heap_memory *memory);
void object_reader_close(struct object_reader *reader);

// Reads an unsigned number of up to 8 bytes at any alignment. Returns 0 if it cannot be read.
uint64_t read_number(struct object_reader *reader, uint64_t address, size_t size);

// read_number() for a word.
static inline uint64_t read_word(struct object_reader *reader, uint64_t address) {
  return address % sizeof(uint64_t) || address >= ASSEMBLED_START
             ? read_number(reader, address, sizeof(uint64_t))
             : cached_word(reader->cache, address);
}

// Reads a pointer, without any tag that the processor ignores.
static inline uint64_t read_pointer(struct object_reader *reader, uint64_t address) {
  return mp_untagged(read_word(reader, address));
}
