// Recognises and decodes the few A64 instructions that the unwinder and the detours need. Each
// instruction is one 32-bit word, and is recognised by a mask.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
#pragma once

#include "base/compiler.h"

#define A64_B 0x14000000u
#define A64_NOP 0xd503201fu
#define A64_PACIASP 0xd503233fu
#define A64_PACIBSP 0xd503237fu
#define A64_SVC 0xd4000001u

static inline int64_t a64_signed_field(uint32_t word, unsigned lowest, unsigned width) {
  return (int64_t)((uint64_t)word >> lowest << (64 - width)) >> (64 - width);
}

static inline unsigned a64_destination(uint32_t word) { return word & 31; }
static inline unsigned a64_base(uint32_t word) { return word >> 5 & 31; }

static inline bool a64_is_bti(uint32_t word) { return (word & 0xffffff3f) == 0xd503241f; }
static inline bool a64_is_b(uint32_t word) { return (word & 0xfc000000) == A64_B; }
static inline bool a64_is_bl(uint32_t word) { return (word & 0xfc000000) == 0x94000000; }
static inline bool a64_is_adrp(uint32_t word) { return (word & 0x9f000000) == 0x90000000; }
static inline bool a64_is_adr_or_adrp(uint32_t word) { return (word & 0x1f000000) == 0x10000000; }
static inline bool a64_is_literal_load(uint32_t word) { return (word & 0x3b000000) == 0x18000000; }

// Indirect branches and calls, with or without pointer authentication.
static inline bool a64_is_br(uint32_t word) { return (word & 0xfefff000) == 0xd61f0000; }
static inline bool a64_is_blr(uint32_t word) { return (word & 0xfefff000) == 0xd63f0000; }

// ldr Xt, [Xn, offset]
static inline bool a64_is_word_load(uint32_t word) { return (word & 0xffc00000) == 0xf9400000; }
static inline uint64_t a64_unsigned_offset(uint32_t word) { return word >> 10 & 0xfff; }

// The width in bits of the offset, at bit 5, of b.cond, cbz, cbnz, tbz or tbnz. 0 for any other
// instruction.
static inline unsigned a64_conditional_width(uint32_t word) {
  return (word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000 ? 19
         : (word & 0x7e000000) == 0x36000000                                    ? 14
                                                                                : 0;
}

// Where a direct branch or call at `address` leads, or 0.
static inline uint64_t a64_target(uint32_t word, uint64_t address) {
  if (a64_is_b(word) || a64_is_bl(word))
    return address + (uint64_t)a64_signed_field(word, 0, 26) * 4;
  const unsigned width = a64_conditional_width(word);
  return width ? address + (uint64_t)a64_signed_field(word, 5, width) * 4 : 0;
}

// The result of adr or adrp.
static inline uint64_t a64_address(uint32_t word, uint64_t address) {
  const uint64_t distance = (uint64_t)a64_signed_field(word, 5, 19) * 4 + (word >> 29 & 3);
  return a64_is_adrp(word) ? mp_round_down(address, 4096) + distance * 4096 : address + distance;
}
