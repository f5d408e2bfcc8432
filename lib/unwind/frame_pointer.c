#include "unwind/frame_pointer.h"

#include "loader/modules.h"
#include "unwind/calls.h"

// Only this much of a frame is searched for return addresses, which bounds the cost of a step.
#define SEARCHED_SIZE (4 * MP_KIB)
// Compiled code aligns the stack to two words before a call. So where calls push the return
// address, only every second word can be one.
enum { WORD = sizeof(uintptr_t), SLOT_STEP = MP_CALLS_PUSH ? 2 * WORD : WORD };

// The kind of instruction before a return address: for a direct call, whether its target has an
// unwind table.
enum call { NOT_EXAMINED, NO_CALL, CALL_WITH_TABLE, CALL_WITHOUT_TABLE, CALL_OF_ANYTHING };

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
  if (!call.is_direct)
    return call.is_call ? CALL_OF_ANYTHING : NO_CALL;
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

bool mp_is_frame_pointer(uintptr_t bp, uintptr_t sp, uintptr_t return_address,
                         struct mp_rule_cache *rules, struct mp_stack_probe *probe) {
  if (return_address < MP_SMALLEST_PAGE_SIZE || return_address >> MP_ADDRESS_BITS)
    return false;
  struct mp_frame_rule rule = rule_with_call(rules, return_address);
  if (rule.call == CALL_WITHOUT_TABLE && rule.kind != MP_FRAME_NO_TABLE)
    return true;
  bool could_lead_here = rule.call >= CALL_WITHOUT_TABLE || rule.kind == MP_FRAME_SIGNAL ||
                         return_address == mp_fiber_exit;
  return could_lead_here && !has_return_address(sp, bp, rules, probe);
}

__attribute__((no_sanitize("address"))) bool
mp_holds_return_address(uintptr_t slot, struct mp_rule_cache *rules, struct mp_stack_probe *probe) {
  const uintptr_t word =
      mp_stack_probe_around(probe, slot).size ? mp_unsigned(*(const uintptr_t *)slot) : 0;
  if (word < MP_SMALLEST_PAGE_SIZE || word >> MP_ADDRESS_BITS)
    return false;
  const struct mp_frame_rule rule = rule_with_call(rules, word);
  return rule.call != NO_CALL || rule.kind == MP_FRAME_SIGNAL || word == mp_fiber_exit;
}
