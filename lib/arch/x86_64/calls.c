#include "unwind/calls.h"

#include "os/mapping.h"

enum { WORD = sizeof(uintptr_t), LONGEST_CALL = 7, LONGEST_STUB = 16 };

#define UNCHECKED __attribute__((no_sanitize("address", "alignment")))

// The target of the 32-bit displacement in the last four bytes of an instruction.
UNCHECKED static uintptr_t relative_to(const uint8_t *end) {
  return (uintptr_t)end + (uintptr_t)((const int32_t *)end)[-1];
}

UNCHECKED static struct mp_call call_through(uintptr_t pointer) {
  return (struct mp_call){true, false, mp_is_readable(pointer) ? *(const uintptr_t *)pointer : 0};
}

// Whether these `size` bytes are an indirect call: opcode 0xff with 2 in the reg field of the ModRM
// byte. That byte also determines the length.
UNCHECKED static bool is_indirect_call(const uint8_t *code, unsigned size) {
  unsigned mode = code[1] >> 6, base = code[1] & 7;
  bool has_index = mode != 3 && base == 4;
  if (code[0] != 0xff || (code[1] >> 3 & 7) != 2 || (has_index && size == 2))
    return false;
  bool is_absolute = !mode && (has_index ? code[2] & 7 : base) == 5;
  return size == 2u + has_index + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

// Follows a call through the PLT. A PLT entry jumps through a pointer. Before the jump there may be
// endbr64, and then a bnd prefix or the `mov` that the mold linker adds.
UNCHECKED static struct mp_call call_of(const uint8_t *target) {
  const uint8_t *code = target + (target[0] == 0xf3 && target[1] == 0x0f ? 4 : 0);
  code += code[0] == 0xf2 ? 1 : code[0] == 0x41 && code[1] == 0xbb ? 6 : 0;
  return code[0] == 0xff && code[1] == 0x25 ? call_through(relative_to(code + 6))
                                            : (struct mp_call){true, true, (uintptr_t)target};
}

UNCHECKED struct mp_call mp_call_before(uintptr_t return_address) {
  const uint8_t *end = (const uint8_t *)return_address;
  if (!mp_is_readable(return_address - WORD))
    return (struct mp_call){.is_call = false};
  const uintptr_t target = relative_to(end);
  if (end[-5] == 0xe8 && mp_is_readable(target) && mp_is_readable(target + LONGEST_STUB - WORD))
    return call_of((const uint8_t *)target);
  if (end[-6] == 0xff && end[-5] == 0x15)
    return call_through(target);
  for (unsigned size = 2; size <= LONGEST_CALL; size++)
    if (is_indirect_call(end - size, size))
      return (struct mp_call){.is_call = true};
  return (struct mp_call){.is_call = false};
}

// The epilogue is `pop %rbp`, or `add $size, %rsp` with a size of one byte, and then `ret`.
UNCHECKED struct mp_frame_rule mp_rule_from_epilogue(uintptr_t return_address) {
  const uint8_t *code = (const uint8_t *)return_address;
  if (!mp_is_readable(return_address))
    return (struct mp_frame_rule){.kind = MP_FRAME_NO_TABLE};
  if (code[0] == 0x5d && code[1] == 0xc3)
    return (struct mp_frame_rule){
        .kind = MP_FRAME_FROM_SP, .cfa_offset = 2 * WORD, .bp_words = -2, .return_words = -1};
  if (code[0] == 0x48 && code[1] == 0x83 && code[2] == 0xc4 && code[3] <= INT8_MAX &&
      code[3] % WORD == 0 && code[4] == 0xc3)
    return (struct mp_frame_rule){.kind = MP_FRAME_FROM_SP,
                                  .cfa_offset = code[3] + WORD,
                                  .bp_words = MP_BP_UNCHANGED,
                                  .return_words = -1};
  return (struct mp_frame_rule){.kind = MP_FRAME_NO_TABLE};
}
