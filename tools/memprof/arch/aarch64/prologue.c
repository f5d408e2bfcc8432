// On AArch64 the jump replaces one instruction. With -mbranch-protection, the first instruction is
// the only place where an indirect call may land, so it stays and the second is replaced. If the
// first instruction signs the return address, the slot removes the signature for the hook, and the
// trampoline signs it again.

#include "detour/prologue.h"

#include "arch/aarch64/encoding.h"

#include <string.h>

enum { STEP = sizeof(uint32_t), SIXTH_ARGUMENT = 5, SCRATCH = 16, SIGNING_TO_CHECKING = 0x80 };

static bool signs(uint32_t word) { return word == A64_PACIASP || word == A64_PACIBSP; }

static uint32_t literal_load(unsigned destination, size_t distance) {
  return 0x58000000 | (uint32_t)distance / STEP << 5 | destination;
}

static uint32_t branch(uint64_t from, uint64_t to) {
  return A64_B | ((uint32_t)(to - from) / STEP & 0x03ffffff);
}

static void emit(struct prologue *self, uint32_t word) {
  memcpy(self->code + self->size, &word, STEP);
  self->size += STEP;
}

static void emit_reference(struct prologue *self, uint64_t address, bool is_branch) {
  self->references[self->reference_count++] =
      (struct reference){self->size, is_branch ? self->size + STEP : 0, address};
  self->size += is_branch ? STEP : sizeof address;
}

// Emits the moved instruction, the branch back, and then any literal or far branch that the
// instruction needs. A system call cannot be moved, since a thread may be about to restart it. A
// call cannot either, since it would return into the slot.
static bool emit_moved(struct prologue *self, uint32_t word) {
  const unsigned width = a64_conditional_width(word);
  const uint64_t target = a64_target(word, self->entry);
  if (word == A64_SVC || a64_is_bl(word) || a64_is_blr(word) || a64_is_literal_load(word))
    return false;
  if (a64_is_adr_or_adrp(word))
    emit(self, literal_load(a64_destination(word), (size_t)2 * STEP));
  else if (width)
    emit(self, (word & ~(((1u << width) - 1) << 5)) | 2 << 5);
  else
    emit(self, target ? branch(0, (uint64_t)2 * STEP) : word);
  emit_reference(self, self->entry + STEP, true);
  if (target || a64_is_adr_or_adrp(word))
    emit_reference(self, target ?: a64_address(word, self->entry), target);
  return true;
}

bool prologue_move(struct prologue *self, const struct elf_file *file, struct function function) {
  uint32_t words[2] = {0, 0};
  size_t size;
  const uint8_t *bytes = bytes_at(file, function.address, &size);
  size = MIN(MIN(size, function.size), sizeof words);
  if (size < STEP || function.address % STEP)
    return false;
  memcpy(words, bytes, size);
  const bool first_stays = a64_is_bti(words[0]) || signs(words[0]);
  self->entry = function.address + (first_stays ? STEP : 0);
  FOR_EACH_INSTRUCTION(each, file, function.address, function.address + function.size) {
    if (first_stays && each.target == self->entry)
      return false;
  }
  memcpy(self->bytes, &words[first_stays], STEP);
  if (signs(words[0]))
    emit(self, words[0]);
  return (!first_stays || size == sizeof words) && emit_moved(self, words[first_stays]);
}

static void fill_stub(struct mp_slot *slot, uint32_t signing) {
  const uint32_t push = 0xf81f0fe0 | SIXTH_ARGUMENT, // str x5, [sp, -16]!
      save = 0x9e670000 | SIXTH_ARGUMENT << 5,       // fmov d0, x5
      words[] = {signing ? signing | SIGNING_TO_CHECKING : A64_NOP,
                 slot->function == MP_MAPPING_mmap ? save
                 : slot->keeps_registers           ? push
                                                   : A64_NOP,
                 0x10000000 | (offsetof(struct mp_slot, trampoline) / STEP - 2) << 5 |
                     SIXTH_ARGUMENT, // adr
                 literal_load(SCRATCH, offsetof(struct mp_slot, target) - (size_t)3 * STEP),
                 0xd61f0000 | SCRATCH << 5}; // br
  memcpy(slot->stub, words, sizeof words);
}

void prologue_fill_slot(const struct prologue *self, uint64_t bias, uint64_t address,
                        struct mp_slot *slot) {
  const uint64_t trampoline = address + offsetof(struct mp_slot, trampoline);
  uint32_t first, moved;
  memcpy(&first, self->code, STEP);
  memcpy(&moved, self->bytes, STEP);
  slot->entry = self->entry + bias;
  slot->function = self->function;
  memcpy(slot->jump, &(uint32_t){branch(slot->entry, address)}, STEP);
  fill_stub(slot, signs(first) && !signs(moved) ? first : 0);
  memcpy(slot->trampoline, self->code, self->size);
  for (const struct reference *each = self->references;
       each < self->references + self->reference_count; each++)
    if (each->end)
      memcpy(slot->trampoline + each->place,
             &(uint32_t){branch(trampoline + each->place, each->address + bias)}, STEP);
    else
      memcpy(slot->trampoline + each->place, &(uint64_t){each->address + bias}, sizeof(uint64_t));
}
