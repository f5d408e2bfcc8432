// Finds the size of a class without DWARF. A virtual destructor that also frees its object passes
// that size to `operator delete(void *, size_t)`, if it was compiled with sized deallocation.
//
// Limits: x86-64 only.
#pragma once

#include "symbolize/elf_file.h"

#include <stdbool.h>

// Whether the sized operator delete is the function at `address`, or with `is_slot` the one that
// the global at `address` points to. Addresses are those of the file.
typedef bool sized_delete_test(void *context, uint64_t address, bool is_slot);

// Returns the largest size with which the function frees its first argument, or 0 if there is none.
uint64_t size_deleted_by(const struct elf_file *binary, uint64_t function,
                         sized_delete_test *is_delete, void *context);
