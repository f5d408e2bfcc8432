// Unwinds a stopped thread over the process image, by the modules' .eh_frame. It recovers the
// callee-saved registers of each frame, in which optimised code keeps its variables.
//
// Invariant: a register is either known or marked as unknown. Without a table, the walk ends.
#pragma once

#include "typing/expression.h"

struct stack_frame {
  const struct typed_module *module;
  uint64_t pc; // In the module's file, and within the instruction that the frame is executing.
  uint64_t cfa;
  struct frame_registers registers;
};

// Returns false to end the walk.
typedef bool frame_visitor(void *context, const struct stack_frame *frame);

// Visits the thread's frames, innermost first. `words` has the registers of all threads.
void unwind_thread(const struct typer *typer, struct object_reader *reader,
                   const struct mp_stopped_thread *thread, const struct mp_list *words,
                   frame_visitor *visit, void *context);
