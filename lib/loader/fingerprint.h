// A fingerprint identifies a module that has no build id. The runtime computes it from the loaded
// module, and the tool computes it from a file to check that the file is the same module.
//
// Invariant: profiles store fingerprints, so the computation must never change.
#pragma once

#include "base/compiler.h"

#include <elf.h>
#include <sys/stat.h>

#define MP_FINGERPRINT_SIZE (256 * MP_KIB) // Bytes hashed at the start of each segment.

// Hashes the program headers and the start of each read-only segment. `base` is the load bias, or
// the address of the file's first byte if `is_file`. AddressSanitizer is off, because its red zones
// lie among the constants.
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

// Two files may load the same bytes and still differ in their symbols. So this mixes in the file's
// inode, size and modification time, which renaming or deleting does not change.
static inline uint64_t mp_fingerprint_with_file(uint64_t fingerprint, const struct stat *file) {
  fingerprint = mp_hash_word(mp_hash_word(fingerprint, file->st_ino), (uint64_t)file->st_size);
  fingerprint = mp_hash_word(fingerprint, (uint64_t)file->st_mtim.tv_sec);
  return mp_hash_word(fingerprint, (uint64_t)file->st_mtim.tv_nsec);
}
