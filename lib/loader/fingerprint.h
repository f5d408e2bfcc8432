// The fingerprint that stands in for a missing build id. The runtime takes it from a loaded module,
// and the tool from a file, to learn whether that file is the module's.
//
// Invariant: profiles store it, so the way to compute it never changes.
#pragma once

#include "base/compiler.h"

#include <elf.h>
#include <sys/stat.h>

#define MP_FINGERPRINT_SIZE (256 * MP_KIB) // Of each segment.

static inline uint64_t mp_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
  for (size_t offset = 0; offset < size; offset++)
    hash = mp_hash_word(hash, ((const uint8_t *)bytes)[offset]);
  return hash;
}

// Hashes the program headers and the start of each read-only segment. `base` is the load bias, or
// with `is_file` the first byte of the file. A sanitizer's guards lie among the constants.
__attribute__((no_sanitize("address"))) static inline uint64_t
mp_fingerprint(const Elf64_Phdr *headers, size_t count, uintptr_t base, bool is_file) {
  uint64_t hash = mp_hash_bytes(0, headers, count * sizeof *headers);
  for (const Elf64_Phdr *header = headers; header < headers + count; header++) {
    if (header->p_type != PT_LOAD || (header->p_flags & (PF_R | PF_W)) != PF_R)
      continue;
    const uint64_t *words =
        (const uint64_t *)mp_round_down(base + (is_file ? header->p_offset : header->p_vaddr), 8);
    for (size_t word = 0; word < mp_min(header->p_filesz, MP_FINGERPRINT_SIZE) / sizeof *words;
         word++)
      hash = mp_hash_word(hash, words[word]);
  }
  return hash;
}

// Two files may load the same bytes and still differ in their symbols. This ties a fingerprint to
// one file, by properties that renaming or deleting it does not change.
static inline uint64_t mp_fingerprint_with_file(uint64_t fingerprint, const struct stat *file) {
  fingerprint = mp_hash_word(mp_hash_word(fingerprint, file->st_ino), (uint64_t)file->st_size);
  fingerprint = mp_hash_word(fingerprint, (uint64_t)file->st_mtim.tv_sec);
  return mp_hash_word(fingerprint, (uint64_t)file->st_mtim.tv_nsec);
}
