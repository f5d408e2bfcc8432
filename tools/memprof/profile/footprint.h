// A block's *footprint* is the memory that its allocator spends on it: the requested size, rounded
// up to a size class, and any header. Savings are differences of footprints.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum size_classes {
  CLASSES_UNKNOWN,     // The footprint is taken to be the size.
  CLASSES_OF_GLIBC,    // A header of one word, and multiples of two words.
  CLASSES_BY_QUARTERS, // Four classes for each doubling, as in jemalloc and mimalloc.
  CLASSES_BY_EIGHTHS,  // Eight, as in tcmalloc. That merges some of its classes above 256 bytes.
};

// From an allocator's name in a profile. A program that was built for profiling has the runtime's
// allocator only in that build, so it gets glibc's classes.
enum size_classes size_classes_of(const char *allocator, bool is_linked);

// 0 for a size of 0, which stands for no block.
uint64_t footprint(enum size_classes classes, uint64_t size);

// Up to this size, the allocator's overhead may be a large part of a footprint.
enum { LARGEST_SMALL_BLOCK = 64 };

// Whether a quarter or more of a small block's footprint is overhead.
static inline bool has_high_overhead(uint64_t size, uint64_t whole) {
  return size < whole && whole - size >= whole / 4;
}
