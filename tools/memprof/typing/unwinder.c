#include "typing/unwinder.h"

#include <stdlib.h>

enum { WORD = sizeof(uint64_t) };
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1) // Removes a pointer authentication code.

struct position {
  uint64_t address;
  bool is_return_address;
  struct frame_registers registers;
};

static void set_register(struct frame_registers *registers, unsigned number, uint64_t value) {
  registers->values[number] = value;
  registers->known |= UINT64_C(1) << number;
}

// A thread that waits in a dump has saved its registers as an mp_entry_state. One that was left
// waiting has only its stack pointer and its PC.
static struct position first_position(const struct frame_layout *layout,
                                      struct object_reader *reader,
                                      const struct mp_stopped_thread *thread,
                                      const struct mp_list *words) {
  struct position at = {.address = thread->pc};
  uint64_t sp = thread->sp;
  if (!thread->pc && (sp = thread->other_stack.start)) {
    for (unsigned index = 0; index < layout->saved_count; index++, sp += WORD)
      if (layout->saved_at_entry[index] >= 0)
        set_register(&at.registers, (unsigned)layout->saved_at_entry[index], read_word(reader, sp));
    at.address = read_word(reader, sp) & ADDRESS_MASK;
    at.is_return_address = true;
    sp += WORD;
  }
  for (unsigned number = 0; number < layout->register_count; number++)
    if (layout->places[number] < thread->general_count && thread->first_register < words->count &&
        layout->places[number] < words->count - thread->first_register)
      set_register(
          &at.registers, number,
          ((const uint64_t *)words->items)[thread->first_register + layout->places[number]]);
  set_register(&at.registers, layout->sp, sp);
  return at;
}

// Finds the caller's value of a register. Where the row has no rule, that is the frame's own value
// if `is_kept`.
static bool recover(const struct expression_context *context, Dwarf_Frame *row, unsigned number,
                    bool is_kept, uint64_t *value) {
  Dwarf_Op room[3], *ops;
  size_t count;
  if (dwarf_frame_register(row, (int)number, room, &ops, &count))
    return false;
  if (!count) {
    if (!is_kept || number >= MOST_REGISTERS)
      return false;
    *value = context->registers->values[number];
    return context->registers->known >> number & 1;
  }
  const struct place place = evaluate_expression(context, ops, count);
  *value = place.kind == PLACE_MEMORY ? read_word(context->reader, place.value) : place.value;
  return place.kind != PLACE_UNKNOWN;
}

// Fills in the frame's CFA, and returns the position of its caller. Its address is 0 if it has
// none.
static struct position step_out(const struct frame_layout *layout, struct object_reader *reader,
                                Dwarf_Frame *row, struct stack_frame *frame) {
  struct expression_context context = {reader, &frame->registers, .bias = frame->module->bias};
  struct position caller = {.address = 0};
  Dwarf_Op *ops;
  size_t count;
  bool is_signal_frame = false;
  const int column = dwarf_frame_info(row, NULL, NULL, &is_signal_frame);
  if (column < 0 || dwarf_frame_cfa(row, &ops, &count) ||
      !(context.cfa = frame->cfa = evaluate_expression(&context, ops, count).value))
    return caller;
  uint64_t value;
  for (unsigned number = 0; number < layout->register_count; number++) {
    const bool is_kept = layout->kept_across_calls >> number & 1;
    if ((is_kept || is_signal_frame) && recover(&context, row, number, is_kept, &value))
      set_register(&caller.registers, number, value);
  }
  if (!(caller.registers.known >> layout->sp & 1))
    set_register(&caller.registers, layout->sp, frame->cfa);
  if (recover(&context, row, (unsigned)column, true, &value))
    caller.address = value & ADDRESS_MASK;
  caller.is_return_address = !is_signal_frame;
  return caller;
}

void unwind_thread(const struct typer *typer, struct object_reader *reader,
                   const struct mp_stopped_thread *thread, const struct mp_list *words,
                   frame_visitor *visit, void *context) {
  struct position at = first_position(typer->layout, reader, thread, words);
  for (const struct typed_module *module; (module = typer_module_at(typer, at.address));) {
    struct stack_frame frame = {module, at.address - at.is_return_address - module->bias, 0,
                                at.registers};
    Dwarf *dwarf = module->info ? debug_info_dwarf(module->info) : NULL;
    Dwarf_Frame *row;
    if (dwarf_cfi_addrframe(module->unwind_table, frame.pc, &row) &&
        dwarf_cfi_addrframe(dwarf_getcfi(dwarf), frame.pc, &row))
      return;
    at = step_out(typer->layout, reader, row, &frame);
    free(row);
    if (!visit(context, &frame))
      return;
  }
}
