#include "typing/class_size.h"

#include "symbolize/pointer_flow.h"

// Returns the global through which a call or jump goes, itself or by a PLT entry, or else 0. Such
// an entry may begin with an endbr64.
static uint64_t slot_of_call(const struct elf_file *binary, struct machine_step step) {
  uint64_t address = step.target;
  for (int count = 0; count < 2 && address && !step.target_slot; count++) {
    size_t size;
    const uint8_t *bytes = bytes_at(binary, address, &size);
    step = decode_step(bytes, size, address);
    address = step.kind == STEP_OTHER ? address + step.length : 0;
  }
  return step.target_slot;
}

// Returns the constant that the instructions just before a call make its second argument, or 0.
static uint64_t second_argument_of(const struct pointer_flow *flow, size_t call) {
  while (call--) {
    const struct machine_step *step = &flow->points[call].step;
    if (step->written >> calling_convention.second_argument & 1)
      return step->kind == STEP_NUMBER && step->offset > 0 ? (uint64_t)step->offset : 0;
    if (step->kind >= STEP_BRANCH)
      break;
  }
  return 0;
}

uint64_t size_deleted_by(const struct elf_file *binary, uint64_t function,
                         sized_delete_test *is_delete, void *context) {
  g_autofree struct pointer_flow *flow = g_new(struct pointer_flow, 1);
  uint64_t largest = 0;
  follow_pointer(flow, binary, function, 1u << calling_convention.first_argument, true);
  for (size_t index = 0; index < flow->count; index++) {
    const struct flow_point *point = &flow->points[index];
    if (point->step.kind < STEP_JUMP || offset_in_block(point, calling_convention.first_argument))
      continue;
    const uint64_t size = second_argument_of(flow, index),
                   slot = size > largest ? slot_of_call(binary, point->step) : 0;
    if (size > largest && is_delete(context, slot ?: point->step.target, slot))
      largest = size;
  }
  return largest;
}
