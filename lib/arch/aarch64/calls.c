#include "unwind/calls.h"

#include "arch/aarch64/encoding.h"
#include "os/mapping.h"

enum { WORD = sizeof(uintptr_t), LONGEST_STUB = 16 };

#define UNCHECKED __attribute__((no_sanitize("address", "alignment")))

// Follows a call through the PLT. A PLT entry begins with `adrp x16` and a load from that page.
UNCHECKED static struct mp_call call_of(const uint32_t *target) {
  const uint32_t *code = target + a64_is_bti(*target);
  if (!a64_is_adrp(code[0]) || a64_destination(code[0]) != 16 || !a64_is_word_load(code[1]) ||
      a64_base(code[1]) != 16)
    return (struct mp_call){true, true, (uintptr_t)target};
  const uintptr_t pointer =
      a64_address(code[0], (uintptr_t)code) + a64_unsigned_offset(code[1]) * WORD;
  return (struct mp_call){true, false,
                          mp_is_readable(pointer) ? mp_unsigned(*(const uintptr_t *)pointer) : 0};
}

UNCHECKED struct mp_call mp_call_before(uintptr_t return_address) {
  const uint32_t *call = (const uint32_t *)return_address - 1;
  if (return_address % sizeof *call || !mp_is_readable(mp_round_down((uintptr_t)call, WORD)))
    return (struct mp_call){.is_call = false};
  const uintptr_t target = a64_target(*call, (uintptr_t)call);
  if (a64_is_bl(*call) && mp_is_readable(target) && mp_is_readable(target + LONGEST_STUB - WORD))
    return call_of((const uint32_t *)target);
  return (struct mp_call){.is_call = a64_is_blr(*call)};
}

// The epilogue is `ldp x29, x30, [sp], #16`, and then `ret`.
UNCHECKED struct mp_frame_rule mp_rule_from_epilogue(uintptr_t return_address) {
  const uint32_t *code = (const uint32_t *)return_address;
  if (return_address % sizeof *code || !mp_is_readable(return_address) || code[0] != 0xa8c17bfd ||
      code[1] != 0xd65f03c0)
    return (struct mp_frame_rule){.kind = MP_FRAME_NO_TABLE};
  return (struct mp_frame_rule){
      .kind = MP_FRAME_FROM_SP, .cfa_offset = 2 * WORD, .bp_words = -2, .return_words = -1};
}
