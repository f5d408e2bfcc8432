// Counts the places from which each function of a binary can be entered. Inlined copies are counted
// in its DWARF, and calls, jumps and uses of a function's address in its code and data.
//
// Invariant: a function about which anything is unknown counts as having further callers.
#pragma once

#include "symbolize/debug_info.h"

struct callers;

// `info` is of `binary`. Both outlive the result.
struct callers *callers_new(const struct elf_file *binary, struct debug_info *info);
void callers_free(struct callers *callers);
typedef struct callers owned_callers;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_callers, callers_free)

// Whether tail calls may have taken a function with other callers off the stack, between a frame
// and the next outer one. Both are addresses in the binary.
bool may_hide_shared_function(const struct callers *callers, uint64_t inner, uint64_t outer);

// In the next two, `guid` is LLVM's name for a function: the first 8 bytes of the MD5 of its
// linkage name.

// Whether just one call, direct or inlined, leads to the function.
bool has_one_caller(const struct callers *callers, uint64_t guid);

// Whether no function of the binary calls the function directly, as for main() or the function of a
// thread. One tail call does not count, since its caller is on no stack.
bool is_outermost(const struct callers *callers, uint64_t guid);
