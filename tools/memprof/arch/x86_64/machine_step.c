#include "symbolize/machine_step.h"

#include <Zydis/Zydis.h>

enum { RAX = 0, RBX = 3, RSI = 4, RDI = 5, RBP = 6, RSP = 7, R12_TO_R15 = 0xf000 };

const struct calling_convention calling_convention = {
    RAX, RDI, RSI, RSP, RBP, 1 << RBX | 1 << RBP | 1 << RSP | R12_TO_R15, 1, false};

// The DWARF number of a whole general register, or NO_REGISTER.
static uint8_t number_of(ZydisRegister name) {
  static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
  return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15
             ? numbers[name - ZYDIS_REGISTER_RAX]
             : NO_REGISTER;
}

static uint8_t register_in(const ZydisDecodedOperand *operand) {
  return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : NO_REGISTER;
}

// Sets the step's address, if the operand is in ordinary memory. `end` is the instruction's.
static bool take_address(struct machine_step *step, const ZydisDecodedOperand *operand,
                         uint64_t end) {
  if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.segment == ZYDIS_REGISTER_FS ||
      operand->mem.segment == ZYDIS_REGISTER_GS)
    return false;
  step->base = number_of(operand->mem.base);
  step->is_indexed = operand->mem.index != ZYDIS_REGISTER_NONE;
  step->index = operand->mem.scale == 1 ? number_of(operand->mem.index) : NO_REGISTER;
  step->offset = (int64_t)((uint64_t)operand->mem.disp.value +
                           (operand->mem.base == ZYDIS_REGISTER_RIP ? end : 0));
  step->size = operand->size / 8;
  return true;
}

// The kind of an instruction that may not be followed by the next, or STEP_OTHER.
static enum step_kind control_kind(const ZydisDecodedInstruction *parts, uint64_t target) {
  switch (parts->meta.category) {
  case ZYDIS_CATEGORY_CALL:
    return STEP_CALL;
  case ZYDIS_CATEGORY_RET:
    return STEP_RETURN;
  case ZYDIS_CATEGORY_COND_BR:
    return STEP_BRANCH;
  case ZYDIS_CATEGORY_UNCOND_BR:
    return target ? STEP_JUMP : STEP_UNKNOWN;
  case ZYDIS_CATEGORY_INTERRUPT:
    return STEP_UNKNOWN;
  default:
    return parts->mnemonic == ZYDIS_MNEMONIC_UD2 ? STEP_UNKNOWN : STEP_OTHER;
  }
}

// The kind of an instruction that moves or compares data. Fills in its operands.
static enum step_kind data_kind(struct machine_step *step, ZydisMnemonic mnemonic,
                                const ZydisDecodedOperand operands[2], uint64_t end) {
  const uint8_t first = register_in(&operands[0]), second = register_in(&operands[1]);
  const bool has_constant = operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  step->value = first;
  if ((mnemonic == ZYDIS_MNEMONIC_TEST && first != NO_REGISTER && first == second) ||
      (mnemonic == ZYDIS_MNEMONIC_CMP && has_constant && !operands[1].imm.value.u &&
       (first != NO_REGISTER || take_address(step, &operands[0], end))))
    return STEP_TEST;
  if (operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
      take_address(step, &operands[0], end))
    return step->value = mnemonic == ZYDIS_MNEMONIC_MOV ? second : NO_REGISTER, STEP_STORE;
  if (mnemonic == ZYDIS_MNEMONIC_MOV && has_constant && operands[0].size >= 32 && step->written) {
    step->value = (uint8_t)__builtin_ctz(step->written);
    step->offset = operands[1].imm.value.s;
    return STEP_NUMBER;
  }
  if (first == NO_REGISTER)
    return STEP_OTHER;
  if (mnemonic == ZYDIS_MNEMONIC_MOV && second != NO_REGISTER)
    return step->base = second, STEP_ADD;
  if ((mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_LEA) &&
      take_address(step, &operands[1], end))
    return mnemonic == ZYDIS_MNEMONIC_MOV ? STEP_LOAD : STEP_ADD;
  if (mnemonic != ZYDIS_MNEMONIC_ADD && mnemonic != ZYDIS_MNEMONIC_SUB)
    return STEP_OTHER;
  step->base = first;
  step->is_indexed = !has_constant;
  step->index = mnemonic == ZYDIS_MNEMONIC_ADD ? second : NO_REGISTER;
  if (has_constant)
    step->offset = operands[1].imm.value.s * (mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1);
  return STEP_ADD;
}

struct machine_step decode_step(const uint8_t *bytes, size_t size, uint64_t address) {
  struct machine_step step = EMPTY_STEP;
  ZydisDecoder decoder;
  ZydisDecodedInstruction parts;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  if (!size || !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &parts, operands)))
    return step.kind = STEP_UNKNOWN, step;
  step.length = parts.length;
  for (const ZydisDecodedOperand *each = operands; each < operands + parts.operand_count; each++) {
    if (each->type != ZYDIS_OPERAND_TYPE_REGISTER ||
        !(each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
      continue;
    const uint8_t number =
        number_of(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, each->reg.value));
    step.written |= number == NO_REGISTER ? 0 : 1u << number;
    step.changes_flags |= ZydisRegisterGetClass(each->reg.value) == ZYDIS_REGCLASS_FLAGS;
  }
  const uint64_t end = address + parts.length;
  step.target = parts.raw.imm[0].is_relative ? end + parts.raw.imm[0].value.u : 0;
  step.condition = parts.mnemonic == ZYDIS_MNEMONIC_JZ    ? TAKEN_IF_ZERO
                   : parts.mnemonic == ZYDIS_MNEMONIC_JNZ ? TAKEN_IF_NOT_ZERO
                                                          : TAKEN_IF_OTHER;
  step.kind = control_kind(&parts, step.target);
  if (step.kind != STEP_OTHER && parts.operand_count_visible &&
      operands->type == ZYDIS_OPERAND_TYPE_MEMORY && operands->mem.base == ZYDIS_REGISTER_RIP)
    step.target_slot = end + (uint64_t)operands->mem.disp.value;
  if (step.kind == STEP_OTHER && parts.operand_count_visible >= 2)
    step.kind = data_kind(&step, parts.mnemonic, operands, end);
  return step;
}
