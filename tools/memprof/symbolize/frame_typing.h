// Examines the code at the innermost frames of allocation stacks for the type of their blocks, and
// notes the results in the symbol table (profile/frame_types.h). That needs no scan of the heap.
//
// A frame is examined only if the frames inside it may pass their block on to it, so most stacks
// cost one frame, and no unit is read that naming does not read too.
#pragma once

#include "profile/symbol_table.h"
#include "symbolize/debug_info.h"

typedef struct frame_typer frame_typer;

// Examines the frames of one module. `info` was opened from `located`, and both outlive the result.
struct frame_typer *frame_typer_new(const struct located *located, struct debug_info *info);
void frame_typer_free(struct frame_typer *typer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(frame_typer, frame_typer_free)

// `address` is within a call that returns a block, in the module's file.
struct frame_type frame_typer_examine(struct frame_typer *typer, uint64_t address);

typedef struct stack_tops stack_tops;

// The innermost frames of a profile's stacks, as a trie. `table` has what is known of them. With
// `has_figures`, only stacks with allocations count.
struct stack_tops *stack_tops_new(const struct profile *profile, GHashTable *table,
                                  bool has_figures);
void stack_tops_free(struct stack_tops *tops);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(stack_tops, stack_tops_free)

// Call after frames have got better names, which resets their types.
void stack_tops_renew(struct stack_tops *tops);

// Call after the table has got types for frames of the module that had none.
void stack_tops_refresh(struct stack_tops *tops, const struct module *module);

// Whether a frame of the module still needs to be examined.
bool stack_tops_need(struct stack_tops *tops, const struct module *module);

// Examines those frames, which must have their names.
void stack_tops_examine(struct stack_tops *tops, const struct module *module,
                        struct frame_typer *typer);
