#include "symbolize/pointer_flow.h"

#include <memprof/type_format.h>

// A path passes an instruction twice at most, which shows how a loop advances its pointer.
enum { VISIT_LIMIT = 2, WORD = 8 };

#define NO_SLOT ((struct stack_slot){NO_REGISTER, 0})

struct following {
  struct pointer_flow *flow;
  const struct elf_file *binary;
  uint64_t start;
  bool has_frame_pointer;
};

bool slot_holds_block(const struct flow_point *point, struct stack_slot slot) {
  for (size_t index = 0; index < SLOT_LIMIT; index++)
    if (slots_are_same(point->slots[index], slot))
      return true;
  return false;
}

static bool points_into_block(const struct flow_point *point, unsigned number) {
  return number < REGISTER_COUNT && point->holders >> number & 1;
}

// The slot at the step's address, or NO_SLOT if that is not in the stack frame.
static struct stack_slot slot_of(const struct following *self, const struct machine_step *step) {
  return !step->is_indexed &&
                 (step->base == calling_convention.stack_pointer ||
                  (step->base == calling_convention.frame_pointer && self->has_frame_pointer))
             ? (struct stack_slot){step->base, step->offset}
             : NO_SLOT;
}

// Forgets each of `slots` that is based on one of `registers`, or that a store overwrites.
static void forget_slots(struct stack_slot *slots, size_t count, uint32_t registers,
                         struct stack_slot stored, uint32_t size) {
  const uint32_t bases =
      1u << calling_convention.stack_pointer | 1u << calling_convention.frame_pointer;
  if (!(registers & bases) && stored.base == NO_REGISTER)
    return;
  for (struct stack_slot *slot = slots; slot < slots + count; slot++)
    if (slot->base != NO_REGISTER &&
        (registers >> slot->base & 1 ||
         (slot->base == stored.base && slot->offset < stored.offset + size &&
          stored.offset < slot->offset + WORD)))
      *slot = NO_SLOT;
}

// Makes a register point into the block, `distance` after `offset`.
static void hold(struct flow_point *point, unsigned number, int32_t offset, int64_t distance) {
  int32_t sum;
  point->holders |= 1u << number;
  point->offsets[number] =
      offset == VARYING_OFFSET || __builtin_add_overflow(offset, distance, &sum) ? VARYING_OFFSET
                                                                                 : sum;
}

// Notes that the register `value` is stored at `slot`, or outside the frame if that is NO_SLOT.
static void store(const struct following *self, const struct flow_point *now,
                  struct flow_point *next, unsigned value, struct stack_slot slot) {
  if (slot.base == NO_REGISTER && points_into_block(now, value) &&
      !points_into_block(now, now->step.base))
    self->flow->flags |= MEMPROF_FRAME_KEEPS;
  for (size_t index = 0; index < SLOT_LIMIT && !offset_in_block(now, value); index++)
    if (next->slots[index].base == NO_REGISTER) {
      next->slots[index] = slot;
      return;
    }
}

// The state after the instruction at `now`, if that does not branch.
static struct flow_point advance(const struct following *self, const struct flow_point *now) {
  const struct machine_step *step = &now->step;
  const struct stack_slot slot = slot_of(self, step),
                          stored = step->kind == STEP_STORE ? slot : NO_SLOT;
  const uint32_t written = step->kind == STEP_CALL ? ~calling_convention.preserved : step->written;
  struct flow_point next = *now;
  next.address += step->length;
  next.holders &= ~written;
  next.has_tested_block &= !step->changes_flags && step->kind != STEP_CALL;
  for (uint32_t rest = written; rest; rest &= rest - 1)
    next.sources[__builtin_ctz(rest)] = NO_SLOT;
  if (step->kind == STEP_LOAD)
    next.sources[step->value] = slot;
  if (step->kind == STEP_ADD && step->base != NO_REGISTER && !step->offset && !step->is_indexed)
    next.sources[step->value] = now->sources[step->base];
  forget_slots(next.slots, SLOT_LIMIT, written, stored, step->size);
  forget_slots(next.sources, REGISTER_COUNT, written, stored, step->size);
  if (step->kind == STEP_TEST)
    next.has_tested_block = !offset_in_block(now, step->value) || slot_holds_block(now, slot);
  if (step->kind == STEP_LOAD && slot_holds_block(now, slot))
    hold(&next, step->value, 0, 0);
  if (step->kind == STEP_ADD &&
      (points_into_block(now, step->base) || points_into_block(now, step->index)))
    hold(&next, step->value, step->is_indexed ? VARYING_OFFSET : now->offsets[step->base],
         step->offset);
  if (step->kind == STEP_STORE && step->base_change && points_into_block(now, step->base))
    hold(&next, step->base, now->offsets[step->base], step->base_change);
  if (step->kind == STEP_STORE && !step->base_change) {
    store(self, now, &next, step->value, slot);
    store(self, now, &next, step->second, (struct stack_slot){slot.base, slot.offset + WORD});
  }
  return next;
}

// Whether a path is worth following further: it has the pointer, and is not at the call again.
static bool goes_on(const struct following *self, const struct flow_point *point) {
  bool has_pointer = point->holders;
  size_t visits = 0;
  for (size_t index = 0; index < SLOT_LIMIT; index++)
    has_pointer |= point->slots[index].base != NO_REGISTER;
  for (size_t index = 0; index < self->flow->count; index++)
    visits += self->flow->points[index].address == point->address;
  return has_pointer && visits < (point->address == self->start ? 1 : VISIT_LIMIT) &&
         self->flow->count < POINT_LIMIT;
}

// Follows one path depth-first. Each level of recursion adds a point, which bounds it.
static void follow_path(const struct following *self, struct flow_point point) {
  while (goes_on(self, &point)) {
    size_t size;
    const uint8_t *bytes = bytes_at(self->binary, point.address, &size);
    const struct machine_step step = point.step = decode_step(bytes, size, point.address);
    const struct flow_point *now = &self->flow->points[self->flow->count];
    self->flow->points[self->flow->count++] = point;
    if (step.kind == STEP_RETURN && points_into_block(now, calling_convention.result))
      self->flow->flags |=
          now->offsets[calling_convention.result] ? MEMPROF_FRAME_OFFSET : MEMPROF_FRAME_RETURNS;
    if (step.kind == STEP_RETURN || step.kind == STEP_UNKNOWN ||
        (step.kind == STEP_CALL && now->has_branched))
      return;
    point = advance(self, now);
    const bool tests_block =
        step.kind == STEP_BRANCH && step.condition != TAKEN_IF_OTHER &&
        (step.value == NO_REGISTER ? now->has_tested_block : !offset_in_block(now, step.value));
    if (step.kind == STEP_JUMP || (tests_block && step.condition == TAKEN_IF_NOT_ZERO))
      point.address = step.target;
    if (step.kind != STEP_BRANCH || tests_block)
      continue;
    point.has_branched = true;
    struct flow_point other = point;
    *(step.target < now->address ? &other.address : &point.address) = step.target;
    follow_path(self, other); // The next round of a loop, or else the next instruction.
  }
}

void follow_pointer(struct pointer_flow *flow, const struct elf_file *binary, uint64_t start,
                    uint32_t holders, bool has_frame_pointer) {
  struct flow_point first = {.address = start, .holders = holders};
  for (size_t index = 0; index < SLOT_LIMIT; index++)
    first.slots[index] = NO_SLOT;
  for (size_t index = 0; index < REGISTER_COUNT; index++)
    first.sources[index] = NO_SLOT;
  flow->count = flow->flags = 0;
  follow_path(&(struct following){flow, binary, start, has_frame_pointer}, first);
}
