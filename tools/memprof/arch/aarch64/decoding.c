// Decodes AArch64 code. Every instruction is one word, and the few that matter are recognised by
// masks. Code builds an address with adrp and then an addition or an offset, so register values are
// tracked in the order of the file.

#include "arch/aarch64/encoding.h"
#include "detour/code.h"

#include <string.h>

static uint32_t word_at(const uint8_t *bytes) {
  uint32_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

static bool is_single_transfer(uint32_t word) { return (word & 0x3b000000) == 0x39000000; }
static bool is_pair_transfer(uint32_t word) { return (word & 0x3b800000) == 0x29000000; }
static bool is_addition(uint32_t word) { return (word & 0xffc00000) == 0x91000000; }
static bool is_of_vectors(uint32_t word) { return word >> 26 & 1; }
static bool is_branch_or_system(uint32_t word) { return (word & 0x1c000000) == 0x14000000; }

static bool is_load(uint32_t word) {
  return word >> 22 & (is_single_transfer(word) && !is_of_vectors(word) ? 3 : 1);
}

static uint64_t offset_of_transfer(uint32_t word) {
  const unsigned size = word >> 30;
  if (is_pair_transfer(word))
    return (uint64_t)a64_signed_field(word, 15, 7) << (2 + (is_of_vectors(word) ? size : size / 2));
  return a64_unsigned_offset(word) << (is_of_vectors(word) && word >> 23 & 1 ? 4 : size);
}

bool decode_at(const struct elf_file *file, uint64_t address, struct instruction *instruction) {
  size_t size;
  instruction->bytes = bytes_at(file, address, &size);
  if (size < sizeof(uint32_t))
    return false;
  const uint32_t word = word_at(instruction->bytes);
  const struct known_register base = instruction->registers[a64_base(word)];
  struct known_register *result = &instruction->registers[a64_destination(word)];
  const bool transfers = is_single_transfer(word) || is_pair_transfer(word),
             is_indirect = a64_is_br(word) || a64_is_blr(word);
  instruction->address = address;
  instruction->end = address + sizeof word;
  instruction->leaves = is_indirect || a64_is_b(word) || a64_is_bl(word);
  instruction->target = a64_target(word, address);
  instruction->operand = transfers && base.value ? base.value + offset_of_transfer(word)
                         : is_indirect           ? base.source
                                                 : 0;
  if (a64_is_adr_or_adrp(word))
    *result = (struct known_register){a64_address(word, address), 0};
  else if (is_addition(word) && base.value)
    *result = (struct known_register){base.value + a64_unsigned_offset(word), 0};
  else if (transfers ? is_load(word) && !is_of_vectors(word) : !is_branch_or_system(word))
    *result = (struct known_register){0, instruction->operand};
  return true;
}

unsigned use_of_operand(const struct instruction *instruction) {
  return instruction->leaves || is_load(word_at(instruction->bytes)) ? OPERAND_READ
                                                                     : OPERAND_WRITTEN;
}

uint64_t apparent_target(const uint8_t code[MP_JUMP_SIZE], uint64_t address) {
  const uint32_t word = word_at(code);
  return a64_is_b(word) || a64_is_bl(word) ? a64_target(word, address) : 0;
}

// No filter is needed, since decoding is just as quick.
bool may_store_to_any(const uint8_t *code, struct mp_range extent, GHashTable *variables) {
  return (void)code, (void)extent, (void)variables, true;
}
