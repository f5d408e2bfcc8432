#include "unwind/frame_rule.h"

enum { WORD = sizeof(uintptr_t) };

// Whether the place is given by the expression "`base` plus `*offset`", and then a load if `loads`.
static bool is_simple_expression(const struct mp_frame_row *row, struct mp_place place,
                                 unsigned base, bool loads, int64_t *offset) {
  if (place.kind != (loads ? MP_PLACE_IS_EXPRESSION : MP_PLACE_AT_EXPRESSION))
    return false;
  struct mp_cursor expression = mp_place_expression(row, place);
  bool has_base = mp_cursor_byte(&expression) == MP_OPERATION_BREG0 + base;
  *offset = (int64_t)mp_cursor_signed(&expression);
  return has_base && (!loads || mp_cursor_byte(&expression) == MP_OPERATION_DEREF) &&
         !expression.failed && expression.at == expression.end && *offset == (int32_t)*offset;
}

// Returns false if no offset can say it.
static bool find_bp(const struct mp_frame_row *row, struct mp_frame_rule *rule) {
  struct mp_place bp = row->places.registers[MP_REGISTER_BP];
  int64_t offset = bp.value;
  if (bp.kind == MP_PLACE_UNCHANGED || bp.kind == MP_PLACE_UNDEFINED) {
    rule->bp_offset = bp.kind == MP_PLACE_UNCHANGED ? MP_BP_UNCHANGED : MP_BP_LOST;
    return true;
  }
  bool is_usual = rule->kind == MP_FRAME_REALIGNED
                      ? is_simple_expression(row, bp, MP_REGISTER_BP, false, &offset)
                      : bp.kind == MP_PLACE_AT_CFA;
  rule->bp_offset = (int16_t)offset;
  return is_usual && offset > MP_BP_LOST && offset < MP_BP_UNCHANGED;
}

static enum mp_frame_kind kind_of(const struct mp_frame_row *row, int64_t *cfa_offset) {
  const struct mp_place cfa = row->places.cfa, pc = row->places.registers[MP_REGISTER_PC];
  if (pc.kind == MP_PLACE_UNDEFINED)
    return MP_FRAME_OUTERMOST;
  if (row->is_signal_frame && is_simple_expression(row, cfa, MP_REGISTER_SP, true, cfa_offset))
    return MP_FRAME_SIGNAL;
  if (pc.kind != MP_PLACE_AT_CFA || pc.value != -WORD ||
      row->places.registers[MP_REGISTER_SP].kind != MP_PLACE_UNCHANGED)
    return MP_FRAME_UNUSUAL;
  if (is_simple_expression(row, cfa, MP_REGISTER_BP, true, cfa_offset))
    return MP_FRAME_REALIGNED;
  *cfa_offset = cfa.value;
  if (cfa.kind != MP_PLACE_IN_REGISTER ||
      (cfa.base != MP_REGISTER_SP && cfa.base != MP_REGISTER_BP))
    return MP_FRAME_UNUSUAL;
  return cfa.base == MP_REGISTER_SP ? MP_FRAME_FROM_SP : MP_FRAME_FROM_BP;
}

struct mp_frame_rule mp_frame_rule_of(enum mp_row_search search, const struct mp_frame_row *row) {
  if (search != MP_ROW_FOUND)
    return (struct mp_frame_rule){.kind = search == MP_ROW_ABSENT ? MP_FRAME_NO_TABLE
                                                                  : MP_FRAME_MALFORMED};
  int64_t cfa_offset = 0;
  struct mp_frame_rule rule = {.kind = (uint8_t)kind_of(row, &cfa_offset)};
  rule.cfa_offset = (int32_t)cfa_offset;
  if (!find_bp(row, &rule) && rule.kind != MP_FRAME_OUTERMOST && rule.kind != MP_FRAME_SIGNAL)
    rule.kind = MP_FRAME_UNUSUAL;
  if (rule.kind == MP_FRAME_FROM_BP && cfa_offset == WORD + WORD && rule.bp_offset == -2 * WORD)
    rule.kind = MP_FRAME_LINKED;
  return rule;
}
