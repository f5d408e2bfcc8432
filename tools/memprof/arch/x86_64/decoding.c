#include "arch/x86_64/decoding.h"

#include <string.h>

static ZydisDecoder make_decoder(void) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  return decoder;
}

static bool take_apart(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *parts) {
  const ZydisDecoder decoder = make_decoder();
  return size && ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, parts));
}

ZydisDecodedInstruction parts_of(const struct instruction *instruction) {
  ZydisDecodedInstruction parts = {.length = 0};
  take_apart(instruction->bytes, instruction->end - instruction->address, &parts);
  return parts;
}

bool decode_at(const struct elf_file *file, uint64_t address, struct instruction *instruction) {
  ZydisDecodedInstruction parts;
  size_t size;
  instruction->bytes = bytes_at(file, address, &size);
  if (!take_apart(instruction->bytes, size, &parts))
    return false;
  const uint64_t end = address + parts.length;
  const bool is_branch = parts.raw.imm[0].is_relative;
  instruction->address = address;
  instruction->end = end;
  instruction->leaves =
      parts.mnemonic == ZYDIS_MNEMONIC_CALL || parts.mnemonic == ZYDIS_MNEMONIC_JMP;
  instruction->target = is_branch ? end + parts.raw.imm[0].value.u : 0;
  instruction->operand = !is_branch && parts.attributes & ZYDIS_ATTRIB_IS_RELATIVE
                             ? end + (uint64_t)parts.raw.disp.value
                             : 0;
  return true;
}

unsigned use_of_operand(const struct instruction *instruction) {
  const ZydisDecoder decoder = make_decoder();
  ZydisDecodedInstruction parts;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  ZydisDecoderDecodeFull(&decoder, instruction->bytes, instruction->end - instruction->address,
                         &parts, operands);
  for (const ZydisDecodedOperand *each = operands; each < operands + parts.operand_count_visible;
       each++)
    if (each->type == ZYDIS_OPERAND_TYPE_MEMORY && each->mem.type == ZYDIS_MEMOP_TYPE_MEM)
      return (each->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? OPERAND_READ : 0) |
             (each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? OPERAND_WRITTEN : 0);
  return 0;
}

static uint64_t relative_to(const uint8_t *end, uint64_t address) {
  int32_t distance;
  memcpy(&distance, end - sizeof distance, sizeof distance);
  return address + (uint64_t)distance;
}

uint64_t apparent_target(const uint8_t code[MP_JUMP_SIZE], uint64_t address) {
  enum { CALL = 0xe8, JUMP = 0xe9 };
  return *code == CALL || *code == JUMP ? relative_to(code + MP_JUMP_SIZE, address + MP_JUMP_SIZE)
                                        : 0;
}

// A store from a register to a global ends in the RIP-relative displacement of that global.
bool may_store_to_any(const uint8_t *code, struct mp_range extent, GHashTable *variables) {
  for (size_t end = sizeof(int32_t); end <= extent.size; end++)
    if (g_hash_table_contains(variables,
                              GSIZE_TO_POINTER(relative_to(code + end, extent.start + end))))
      return true;
  return false;
}
