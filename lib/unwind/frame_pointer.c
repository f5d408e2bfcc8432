#include "unwind/frame_pointer.h"

#include "loader/modules.h"
#include "os/mapping.h"
#include "unwind/calls.h"

// Only this much of a frame is searched for return addresses, which bounds the cost of a step.
#define SEARCHED_SIZE (4 * MP_KIB)
// Compiled code aligns the stack to two words before a call. So where calls push the return
// address, only every second word can be one.
enum { WORD = sizeof(uintptr_t), SLOT_STEP = MP_CALLS_PUSH ? 2 * WORD : WORD };

// The kind of instruction before a return address: for a direct call, whether its target has an
// unwind table. Where there is no call, the address may still be in generated code if it is
// readable and in no module.
enum call {
  NOT_EXAMINED,
  NO_CALL,
  NO_CALL_OUTSIDE_MODULES,
  CALL_WITH_TABLE,
  CALL_WITHOUT_TABLE,
  CALL_OF_ANYTHING
};

static bool has_code_at(const struct mp_module *module, uintptr_t address) {
  for (size_t index = 0; module && index < module->header_count; index++) {
    const Elf64_Phdr *header = &module->headers[index];
    if (header->p_type == PT_LOAD && header->p_flags & PF_X &&
        address - module->bias - header->p_vaddr < header->p_memsz)
      return true;
  }
  return false;
}

static enum call examine(uintptr_t address, struct mp_arena *arena) {
  const struct mp_module *module = mp_module_at(address - 1, arena);
  if (module && !has_code_at(module, address - 1))
    return NO_CALL;
  struct mp_call call = mp_call_before(address);
  if (!call.is_call)
    return !module && mp_is_readable(address) ? NO_CALL_OUTSIDE_MODULES : NO_CALL;
  if (!call.is_direct)
    return CALL_OF_ANYTHING;
  struct mp_frame_row row;
  module = mp_module_at(call.target, arena);
  return module && mp_module_row(module, call.target, &row) != MP_ROW_ABSENT ? CALL_WITH_TABLE
                                                                             : CALL_WITHOUT_TABLE;
}

static struct mp_frame_rule rule_with_call(struct mp_rule_cache *rules, uintptr_t address) {
  struct mp_frame_rule *rule = &mp_rule_cache_find(rules, address - 1)->rule;
  if (rule->call == NOT_EXAMINED)
    rule->call = examine(address, rules->arena);
  return *rule;
}

__attribute__((no_sanitize("address"))) static bool
has_return_address(uintptr_t sp, uintptr_t bp, struct mp_rule_cache *rules,
                   struct mp_stack_probe *probe) {
  struct mp_range readable = {0, 0};
  for (uintptr_t slot = sp | (SLOT_STEP - WORD); slot < mp_min(bp, sp + SEARCHED_SIZE);
       slot += SLOT_STEP) {
    if (!mp_range_holds(readable, slot) && !(readable = mp_stack_probe_around(probe, slot)).size)
      return true;
    uintptr_t word = mp_unsigned(*(const uintptr_t *)slot);
    if (!has_code_at(mp_module_at(word - 1, rules->arena), word - 1))
      continue;
    struct mp_frame_rule rule = rule_with_call(rules, word);
    if (rule.kind != MP_FRAME_NO_TABLE && rule.call >= CALL_WITHOUT_TABLE)
      return true;
  }
  return false;
}

static bool is_possible_code(uintptr_t address) {
  return address >= MP_SMALLEST_PAGE_SIZE && !(address >> MP_ADDRESS_BITS);
}

// The JVM's interpreter stores a return address itself and jumps, so no call precedes that address.
// The evidence for such a frame is that its saved bp leads up the stack through more frames like
// it, to one that a call has made. Data that imitates this many frames in a row is not to be
// expected.
__attribute__((no_sanitize("address"))) static bool
leads_to_called_frame(uintptr_t bp, struct mp_rule_cache *rules, struct mp_stack_probe *probe) {
  enum { CONVINCING_FRAMES = 8 };
  for (int count = 0; count < CONVINCING_FRAMES; count++) {
    const uintptr_t outer = *(const uintptr_t *)bp;
    if (outer % WORD || outer - bp - 2 * WORD > MP_LARGEST_GUESSED_FRAME ||
        !mp_stack_probe_around(probe, outer).size ||
        !mp_stack_probe_around(probe, outer + WORD).size)
      return false;
    const uintptr_t address = mp_unsigned(((const uintptr_t *)outer)[1]);
    const enum call call =
        is_possible_code(address) ? rule_with_call(rules, address).call : NO_CALL;
    if (call != NO_CALL_OUTSIDE_MODULES)
      return call >= CALL_WITHOUT_TABLE;
    bp = outer;
  }
  return true;
}

bool mp_is_frame_pointer(uintptr_t bp, uintptr_t sp, uintptr_t return_address,
                         struct mp_rule_cache *rules, struct mp_stack_probe *probe) {
  if (!is_possible_code(return_address))
    return false;
  struct mp_frame_rule rule = rule_with_call(rules, return_address);
  if (rule.call == CALL_WITHOUT_TABLE && rule.kind != MP_FRAME_NO_TABLE)
    return true;
  bool could_lead_here =
      rule.call >= CALL_WITHOUT_TABLE || rule.kind == MP_FRAME_SIGNAL ||
      return_address == mp_fiber_exit ||
      (rule.call == NO_CALL_OUTSIDE_MODULES && mp_stack_probe_around(probe, bp).size &&
       leads_to_called_frame(bp, rules, probe));
  return could_lead_here && !has_return_address(sp, bp, rules, probe);
}

__attribute__((no_sanitize("address"))) bool
mp_holds_return_address(uintptr_t slot, struct mp_rule_cache *rules, struct mp_stack_probe *probe) {
  const uintptr_t word =
      mp_stack_probe_around(probe, slot).size ? mp_unsigned(*(const uintptr_t *)slot) : 0;
  if (!is_possible_code(word))
    return false;
  const struct mp_frame_rule rule = rule_with_call(rules, word);
  return rule.call >= CALL_WITH_TABLE || rule.kind == MP_FRAME_SIGNAL || word == mp_fiber_exit;
}
