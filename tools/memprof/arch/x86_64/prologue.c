#include "detour/prologue.h"

#include "arch/x86_64/decoding.h"

#include <string.h>

enum { JUMP = 0xe9, TRAP = 0xcc, SHORT_CONDITION = 0x70, NEAR_CONDITION = 0x80 };
enum { OPERATION_BITS = 7 << 3, INDIRECT_JUMP = 4 << 3 }; // In the ModRM byte of opcode 0xff.

static void emit(struct prologue *self, const void *bytes, size_t size) {
  memcpy(self->code + self->size, bytes, size);
  self->size += size;
}

static void refer(struct prologue *self, size_t place, size_t end, uint64_t address) {
  self->references[self->reference_count++] = (struct reference){place, end, address};
}

static void emit_branch(struct prologue *self, const uint8_t *opcode, size_t size,
                        uint64_t target) {
  emit(self, opcode, size);
  refer(self, self->size, self->size + sizeof(int32_t), target);
  self->size += sizeof(int32_t);
}

static void emit_copy(struct prologue *self, const struct instruction *instruction) {
  if (instruction->operand)
    refer(self, self->size + parts_of(instruction).raw.disp.offset,
          self->size + parts_of(instruction).length, instruction->operand);
  emit(self, instruction->bytes, parts_of(instruction).length);
}

// A moved call becomes a push of the original return address and a jump. The callee then returns
// into the function, which has unwind information, and not into the trampoline.
static bool emit_call(struct prologue *self, const struct instruction *call) {
  const bool is_by_register = parts_of(call).raw.modrm.mod == 3;
  if (call->end < self->entry + MP_JUMP_SIZE || !(call->target || call->operand || is_by_register))
    return false;
  const uint8_t jump_size = call->target ? MP_JUMP_SIZE : parts_of(call).length;
  emit(self, (uint8_t[]){0xff, 0x35, jump_size, 0, 0, 0}, 6); // push jump_size(%rip)
  if (call->target) {
    emit_branch(self, (uint8_t[]){JUMP}, 1, call->target);
  } else {
    uint8_t *form = self->code + self->size + parts_of(call).raw.modrm.offset;
    emit_copy(self, call);
    *form = (*form & ~OPERATION_BITS) | INDIRECT_JUMP;
  }
  refer(self, self->size, 0, call->end);
  self->size += sizeof(uint64_t);
  return true;
}

static bool emit_moved(struct prologue *self, const struct instruction *instruction) {
  const uint8_t opcode = parts_of(instruction).opcode;
  if (parts_of(instruction).mnemonic == ZYDIS_MNEMONIC_CALL)
    return emit_call(self, instruction);
  // A stopped thread may be about to restart a system call at its old address.
  if (parts_of(instruction).mnemonic == ZYDIS_MNEMONIC_SYSCALL)
    return false;
  if (!instruction->target)
    emit_copy(self, instruction);
  else if (parts_of(instruction).mnemonic == ZYDIS_MNEMONIC_JMP)
    emit_branch(self, (uint8_t[]){JUMP}, 1, instruction->target);
  else if ((opcode & 0xf0) == SHORT_CONDITION || (opcode & 0xf0) == NEAR_CONDITION)
    emit_branch(self, (uint8_t[]){0x0f, NEAR_CONDITION | (opcode & 0x0f)}, 2, instruction->target);
  else
    return false;
  return true;
}

static bool is_padding(const struct instruction *instruction) {
  return parts_of(instruction).mnemonic == ZYDIS_MNEMONIC_NOP || *instruction->bytes == TRAP;
}

// Whether the function jumps into the bytes that our jump overwrites, or cannot be decoded. A jump
// to the entry itself is harmless: it only passes through the hook again.
static bool may_jump_into_prologue(const struct elf_file *file, struct function function) {
  uint64_t reached = function.address;
  FOR_EACH_INSTRUCTION(each, file, function.address, function.address + function.size) {
    if (each.target > function.address && each.target < function.address + MP_JUMP_SIZE)
      return true;
    reached = each.end;
  }
  return reached != function.address + function.size;
}

bool prologue_move(struct prologue *self, const struct elf_file *file, struct function function) {
  uint64_t reached = self->entry = function.address;
  if (!function.size || may_jump_into_prologue(file, function))
    return false;
  FOR_EACH_INSTRUCTION(each, file, self->entry, self->entry + MP_JUMP_SIZE) {
    const size_t offset = each.address - self->entry;
    memcpy(self->bytes + offset, each.bytes, MIN(parts_of(&each).length, MP_JUMP_SIZE - offset));
    self->moved_to[offset] = self->size;
    if (offset < function.size ? !emit_moved(self, &each) : !is_padding(&each))
      return false;
    reached = each.end;
  }
  emit_branch(self, (uint8_t[]){JUMP}, 1, reached);
  return reached >= self->entry + MP_JUMP_SIZE;
}

static void put_distance(uint8_t *place, uint64_t from, uint64_t to) {
  memcpy(place, &(uint32_t){(uint32_t)(to - from)}, sizeof(uint32_t));
}

static void fill_stub(struct mp_slot *slot) {
  static const uint8_t push[] = {0x41, 0x51},  // push %r9
      save[] = {0x66, 0x49, 0x0f, 0x6e, 0xc1}, // movq %r9, %xmm0
      load[] = {0x4c, 0x8d, 0x0d, 0, 0, 0, 0}, // lea trampoline(%rip), %r9
      jump[] = {0xff, 0x25, 0, 0, 0, 0};       // jmp *target(%rip)
  memset(slot->stub, TRAP, sizeof slot->stub);
  uint8_t *end = mempcpy(slot->stub, push, slot->keeps_registers ? sizeof push : 0);
  end = mempcpy(end, save, slot->function == MP_MAPPING_mmap ? sizeof save : 0);
  end = mempcpy(end, load, sizeof load);
  put_distance(end - sizeof(uint32_t), (uintptr_t)end, (uintptr_t)slot->trampoline);
  end = mempcpy(end, jump, sizeof jump);
  put_distance(end - sizeof(uint32_t), (uintptr_t)end, (uintptr_t)&slot->target);
}

void prologue_fill_slot(const struct prologue *self, uint64_t bias, uint64_t address,
                        struct mp_slot *slot) {
  const uint64_t trampoline = address + offsetof(struct mp_slot, trampoline);
  slot->entry = self->entry + bias;
  slot->function = self->function;
  slot->jump[0] = JUMP;
  put_distance(slot->jump + 1, slot->entry + MP_JUMP_SIZE, address);
  fill_stub(slot);
  memcpy(slot->trampoline, self->code, self->size);
  for (const struct reference *each = self->references;
       each < self->references + self->reference_count; each++)
    if (each->end)
      put_distance(slot->trampoline + each->place, trampoline + each->end, each->address + bias);
    else
      memcpy(slot->trampoline + each->place, &(uint64_t){each->address + bias}, sizeof(uint64_t));
}
