// The instructions that move pointers are recognised by masks. Any other is taken to overwrite each
// register that it could.

#include "symbolize/machine_step.h"

#include "arch/aarch64/encoding.h"

#include <string.h>

enum { FRAME_POINTER = 29, SP = 31, WORD = 8 };
#define X19_TO_X29 0x3ff80000u

const struct calling_convention calling_convention = {
    0, 0, 1, SP, FRAME_POINTER, X19_TO_X29 | 1u << SP, 4, true};

// Register 31 is the zero register wherever it is a value.
static uint8_t value_register(uint32_t number) {
  return number == SP ? NO_REGISTER : (uint8_t)number;
}

static uint32_t bit_of(uint32_t number) { return number == SP ? 0 : 1u << number; }

// Decodes a branch, a call, a return or a system instruction.
static enum step_kind decode_control(struct machine_step *step, uint32_t word) {
  if ((word & 0xfe000000) == 0xb4000000) { // cbz and cbnz.
    step->value = value_register(a64_destination(word));
    step->condition = word >> 24 & 1 ? TAKEN_IF_NOT_ZERO : TAKEN_IF_ZERO;
  } else if ((word & 0xff00001e) == 0x54000000) { // b.eq and b.ne.
    step->condition = word & 1 ? TAKEN_IF_NOT_ZERO : TAKEN_IF_ZERO;
  }
  if ((word & 0xffe00000) == 0xd5200000) // mrs.
    step->written = bit_of(a64_destination(word));
  return a64_conditional_width(word)           ? STEP_BRANCH
         : a64_is_b(word)                      ? STEP_JUMP
         : a64_is_bl(word) || a64_is_blr(word) ? STEP_CALL
         : (word & 0xfffff000) == 0xd65f0000   ? STEP_RETURN
         : (word & 0xffc00000) == 0xd5000000   ? STEP_OTHER
                                               : STEP_UNKNOWN;
}

// Decodes a load or a store of one register or of a pair.
static enum step_kind decode_transfer(struct machine_step *step, uint32_t word) {
  const bool is_pair = (word & 0x3a000000) == 0x28000000, is_vector = word >> 26 & 1,
             is_scaled = (word & 0x3b000000) == 0x39000000,
             is_unscaled = (word & 0x3b200000) == 0x38000000;
  const uint32_t first = a64_destination(word), second = word >> 10 & 31, size = word >> 30;
  step->is_indexed = (word & 0x3b200c00) == 0x38200800;
  if (!is_pair && !is_scaled && !is_unscaled && !step->is_indexed) { // Such as an atomic.
    step->written =
        bit_of(first) | bit_of(second) | bit_of(word >> 16 & 31) | bit_of(a64_base(word));
    return STEP_OTHER;
  }
  const uint32_t width = is_pair                       ? 4u << (is_vector ? size : size / 2)
                         : is_vector && word >> 23 & 1 ? 16
                                                       : 1u << size;
  const bool is_load = word >> 22 & (is_pair || is_vector ? 1 : 3),
             is_word = !is_vector && width == WORD;
  // 1 changes the base after the access, and 3 before it.
  const uint32_t mode = is_pair ? word >> 23 & 3 : is_unscaled ? word >> 10 & 3 : 0;
  const int64_t offset = is_pair       ? a64_signed_field(word, 15, 7) * width
                         : is_unscaled ? a64_signed_field(word, 12, 9)
                         : is_scaled   ? (int64_t)(a64_unsigned_offset(word) * width)
                                       : 0;
  step->base = (uint8_t)a64_base(word);
  step->offset = mode == 1 ? 0 : offset;
  step->base_change = mode & 1 ? (int32_t)offset : 0;
  step->size = is_pair ? 2 * width : width;
  step->value = is_word ? value_register(first) : NO_REGISTER;
  step->second = is_word && is_pair ? value_register(second) : NO_REGISTER;
  step->written = (mode & 1) << step->base |
                  (is_load && !is_vector ? bit_of(first) | (is_pair ? bit_of(second) : 0) : 0);
  return !is_load ? STEP_STORE : step->value != NO_REGISTER ? STEP_LOAD : STEP_OTHER;
}

// Decodes arithmetic, and all else that writes at most the register in its lowest bits.
static enum step_kind decode_arithmetic(struct machine_step *step, uint32_t word) {
  const uint32_t result = a64_destination(word), other = word >> 16 & 31;
  step->written = bit_of(result);
  step->changes_flags = word >> 29 & 1 || (word & 0x0e000000) == 0x0e000000;
  step->value = (uint8_t)result;
  step->base = (uint8_t)a64_base(word);
  if ((word & 0xfffffc1f) == 0xf100001f) // cmp Xn, #0.
    return step->value = step->base, STEP_TEST;
  if ((word & 0xbf800000) == 0x91000000) { // add or sub of a constant.
    step->written = 1u << result;
    step->offset = (int64_t)(a64_unsigned_offset(word) << (word >> 22 & 1 ? 12 : 0)) *
                   (word >> 30 & 1 ? -1 : 1);
    return STEP_ADD;
  }
  if ((word & 0xffe0ffe0) == 0xaa0003e0 && result != SP && other != SP) // mov.
    return step->changes_flags = false, step->base = (uint8_t)other, STEP_ADD;
  if ((word & 0xbf200000) == 0x8b200000) // add or sub of an extended register, which may write sp.
    step->written = 1u << result;
  if ((word & 0xff000000) != 0x8b000000 || result == SP)
    return STEP_OTHER;
  step->is_indexed = true;
  step->index = value_register(other);
  return STEP_ADD;
}

struct machine_step decode_step(const uint8_t *bytes, size_t size, uint64_t address) {
  struct machine_step step = EMPTY_STEP;
  uint32_t word = 0;
  if (size >= sizeof word)
    memcpy(&word, bytes, sizeof word);
  step.length = sizeof word;
  step.target = a64_target(word, address);
  step.kind = !word                               ? STEP_UNKNOWN
              : (word & 0x1c000000) == 0x14000000 ? decode_control(&step, word)
              : (word & 0x0a000000) == 0x08000000 ? decode_transfer(&step, word)
                                                  : decode_arithmetic(&step, word);
  return step;
}
