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

static bool is_in_words(int64_t offset, int16_t *words) {
  *words = (int16_t)(offset / WORD);
  return *words * (int64_t)WORD == offset && *words != MP_BP_LOST && *words != MP_BP_UNCHANGED;
}

// Sets `bp_words`. Returns false if an offset cannot express where bp is saved.
static bool find_bp(const struct mp_frame_row *row, struct mp_frame_rule *rule) {
  struct mp_place bp = row->places.registers[MP_REGISTER_BP];
  int64_t offset = bp.value;
  if (bp.kind == MP_PLACE_UNCHANGED || bp.kind == MP_PLACE_UNDEFINED) {
    rule->bp_words = bp.kind == MP_PLACE_UNCHANGED ? MP_BP_UNCHANGED : MP_BP_LOST;
    return true;
  }
  bool is_usual = rule->kind == MP_FRAME_REALIGNED
                      ? is_simple_expression(row, bp, MP_REGISTER_BP, false, &offset)
                      : bp.kind == MP_PLACE_AT_CFA;
  return is_usual && is_in_words(offset, &rule->bp_words);
}

static enum mp_frame_kind kind_of(const struct mp_frame_row *row, int64_t *cfa_offset) {
  const struct mp_place cfa = row->places.cfa;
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
  const struct mp_place saved = row->places.registers[MP_REGISTER_RETURN];
  if (row->is_kernels || saved.kind == MP_PLACE_UNDEFINED)
    return (struct mp_frame_rule){.kind = row->is_kernels ? MP_FRAME_SIGNAL : MP_FRAME_OUTERMOST};
  int64_t cfa_offset = 0;
  struct mp_frame_rule rule = {.kind = kind_of(row, &cfa_offset)};
  rule.cfa_offset = (int)cfa_offset;
  if (rule.cfa_offset != cfa_offset || row->is_signal_frame || saved.kind != MP_PLACE_AT_CFA ||
      !is_in_words(saved.value, &rule.return_words) || !find_bp(row, &rule) ||
      row->places.registers[MP_REGISTER_SP].kind != MP_PLACE_UNCHANGED)
    rule.kind = MP_FRAME_UNUSUAL;
  if (rule.kind == MP_FRAME_FROM_BP && cfa_offset == WORD + WORD && rule.bp_words == -2 &&
      rule.return_words == -1)
    rule.kind = MP_FRAME_LINKED;
  return rule;
}
