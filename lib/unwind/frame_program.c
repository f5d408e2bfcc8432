#include "unwind/frame_program.h"

enum { REGISTER_BP = 6, REGISTER_SP = 7, SAVED_ROWS = 8 };

enum instruction {
  CFA_NOP = 0x00,
  CFA_SET_LOC = 0x01,
  CFA_ADVANCE_LOC1 = 0x02,
  CFA_ADVANCE_LOC2 = 0x03,
  CFA_ADVANCE_LOC4 = 0x04,
  CFA_OFFSET_EXTENDED = 0x05,
  CFA_RESTORE_EXTENDED = 0x06,
  CFA_UNDEFINED = 0x07,
  CFA_SAME_VALUE = 0x08,
  CFA_REGISTER = 0x09,
  CFA_REMEMBER_STATE = 0x0a,
  CFA_RESTORE_STATE = 0x0b,
  CFA_DEF_CFA = 0x0c,
  CFA_DEF_CFA_REGISTER = 0x0d,
  CFA_DEF_CFA_OFFSET = 0x0e,
  CFA_DEF_CFA_EXPRESSION = 0x0f,
  CFA_EXPRESSION = 0x10,
  CFA_OFFSET_EXTENDED_SF = 0x11,
  CFA_DEF_CFA_SF = 0x12,
  CFA_DEF_CFA_OFFSET_SF = 0x13,
  CFA_VAL_OFFSET = 0x14,
  CFA_VAL_OFFSET_SF = 0x15,
  CFA_VAL_EXPRESSION = 0x16,
  CFA_GNU_ARGS_SIZE = 0x2e,
  // These three carry an operand in their low six bits.
  CFA_ADVANCE_LOC = 0x40,
  CFA_OFFSET = 0x80,
  CFA_RESTORE = 0xc0,
  CFA_OPERAND = 0x3f,
};

enum { OP_DEREF = 0x06, OP_BREG0 = 0x70 };

enum place { UNCHANGED, UNDEFINED, AT_CFA, AT_BP, ELSEWHERE };

struct saved_register {
  enum place place;
  uint64_t offset;
};

struct row {
  enum { CFA_IS_SUM, CFA_IS_STORED, CFA_IS_OTHER } cfa_form;
  uint64_t cfa_register;
  uint64_t cfa_offset;
  struct saved_register bp, return_address;
};

struct machine {
  const struct mp_frame_program *program;
  uintptr_t location;
  struct row row, initial, saved[SAVED_ROWS];
  size_t saved_count;
};

static void set_register(struct machine *machine, uint64_t number, enum place place,
                         uint64_t offset) {
  if (number == REGISTER_BP)
    machine->row.bp = (struct saved_register){place, offset};
  else if (number == machine->program->return_column)
    machine->row.return_address = (struct saved_register){place, offset};
}

static void restore_register(struct machine *machine, uint64_t number) {
  struct saved_register initial =
      number == REGISTER_BP ? machine->initial.bp : machine->initial.return_address;
  set_register(machine, number, initial.place, initial.offset);
}

// The one expression that we follow is "register plus offset", then a load if `loads`.
static bool read_expression(struct mp_cursor *code, bool loads, uint64_t *base, uint64_t *offset) {
  struct mp_cursor expression = mp_cursor_take(code, mp_cursor_unsigned(code));
  *base = (uint64_t)mp_cursor_byte(&expression) - OP_BREG0;
  *offset = mp_cursor_signed(&expression);
  return (!loads || mp_cursor_byte(&expression) == OP_DEREF) && !expression.failed &&
         expression.at == expression.end;
}

static void step_register(struct machine *machine, struct mp_cursor *code, uint8_t instruction) {
  uint64_t number = mp_cursor_unsigned(code), base, offset;
  switch (instruction) {
  case CFA_OFFSET_EXTENDED:
  case CFA_OFFSET_EXTENDED_SF:
    offset = mp_cursor_leb128(code, instruction == CFA_OFFSET_EXTENDED_SF);
    set_register(machine, number, AT_CFA, offset * machine->program->data_step);
    break;
  case CFA_RESTORE_EXTENDED:
    restore_register(machine, number);
    break;
  case CFA_UNDEFINED:
  case CFA_SAME_VALUE:
    set_register(machine, number, instruction == CFA_UNDEFINED ? UNDEFINED : UNCHANGED, 0);
    break;
  case CFA_REGISTER:
  case CFA_VAL_OFFSET:
  case CFA_VAL_OFFSET_SF:
    set_register(machine, number, ELSEWHERE, mp_cursor_unsigned(code));
    break;
  case CFA_EXPRESSION:
  case CFA_VAL_EXPRESSION: {
    bool at_bp = read_expression(code, false, &base, &offset) && base == REGISTER_BP &&
                 instruction == CFA_EXPRESSION;
    set_register(machine, number, at_bp ? AT_BP : ELSEWHERE, offset);
    break;
  }
  default:
    mp_cursor_fail(code);
  }
}

static void step(struct machine *machine, struct mp_cursor *code) {
  const struct mp_frame_program *program = machine->program;
  struct row *row = &machine->row;
  uint8_t instruction = mp_cursor_byte(code), operand = instruction & CFA_OPERAND;
  switch (instruction >= CFA_ADVANCE_LOC ? instruction - operand : instruction) {
  case CFA_NOP:
    break;
  case CFA_ADVANCE_LOC:
    machine->location += operand * program->code_step;
    break;
  case CFA_ADVANCE_LOC1:
  case CFA_ADVANCE_LOC2:
  case CFA_ADVANCE_LOC4:
    machine->location +=
        mp_cursor_fixed(code, (size_t)1 << (instruction - CFA_ADVANCE_LOC1)) * program->code_step;
    break;
  case CFA_SET_LOC:
    machine->location = mp_cursor_pointer(code, program->pointer_encoding);
    break;
  case CFA_OFFSET:
    set_register(machine, operand, AT_CFA, mp_cursor_unsigned(code) * program->data_step);
    break;
  case CFA_RESTORE:
    restore_register(machine, operand);
    break;
  case CFA_REMEMBER_STATE:
    if (machine->saved_count == SAVED_ROWS)
      mp_cursor_fail(code);
    else
      machine->saved[machine->saved_count++] = *row;
    break;
  case CFA_RESTORE_STATE:
    if (!machine->saved_count)
      mp_cursor_fail(code);
    else
      *row = machine->saved[--machine->saved_count];
    break;
  case CFA_DEF_CFA:
  case CFA_DEF_CFA_SF:
  case CFA_DEF_CFA_REGISTER:
    row->cfa_form = CFA_IS_SUM;
    row->cfa_register = mp_cursor_unsigned(code);
    if (instruction == CFA_DEF_CFA)
      row->cfa_offset = mp_cursor_unsigned(code);
    else if (instruction == CFA_DEF_CFA_SF)
      row->cfa_offset = mp_cursor_signed(code) * program->data_step;
    break;
  case CFA_DEF_CFA_OFFSET:
    row->cfa_offset = mp_cursor_unsigned(code);
    break;
  case CFA_DEF_CFA_OFFSET_SF:
    row->cfa_offset = mp_cursor_signed(code) * program->data_step;
    break;
  case CFA_DEF_CFA_EXPRESSION:
    row->cfa_form = read_expression(code, true, &row->cfa_register, &row->cfa_offset)
                        ? CFA_IS_STORED
                        : CFA_IS_OTHER;
    break;
  case CFA_GNU_ARGS_SIZE:
    mp_cursor_unsigned(code);
    break;
  default:
    step_register(machine, code, instruction);
  }
}

static bool run(struct machine *machine, struct mp_cursor code, uintptr_t address) {
  while (code.at < code.end && machine->location <= address)
    step(machine, &code);
  return !code.failed;
}

static int16_t bp_offset_of(struct saved_register bp, enum place expected) {
  if (bp.place == UNCHANGED)
    return MP_BP_UNCHANGED;
  int64_t offset = (int64_t)bp.offset;
  bool usable = bp.place == expected && offset > MP_BP_LOST && offset < MP_BP_UNCHANGED;
  return (int16_t)(usable ? offset : MP_BP_LOST);
}

static enum mp_frame_kind kind_of(const struct row *row, bool is_signal_frame) {
  const uint64_t word = sizeof(uintptr_t);
  if (row->return_address.place == UNDEFINED)
    return MP_FRAME_OUTERMOST;
  if (is_signal_frame && row->cfa_form == CFA_IS_STORED && row->cfa_register == REGISTER_SP)
    return MP_FRAME_SIGNAL;
  if (row->return_address.place != AT_CFA || row->return_address.offset != -word ||
      row->cfa_form == CFA_IS_OTHER || row->cfa_offset != (uint64_t)(int32_t)row->cfa_offset)
    return MP_FRAME_UNKNOWN;
  if (row->cfa_register == REGISTER_SP && row->cfa_form == CFA_IS_SUM)
    return MP_FRAME_FROM_SP;
  if (row->cfa_register != REGISTER_BP)
    return MP_FRAME_UNKNOWN;
  if (row->cfa_form == CFA_IS_STORED)
    return MP_FRAME_REALIGNED;
  bool linked =
      row->cfa_offset == 2 * word && row->bp.place == AT_CFA && row->bp.offset == -2 * word;
  return linked ? MP_FRAME_LINKED : MP_FRAME_FROM_BP;
}

struct mp_frame_rule mp_frame_program_run(const struct mp_frame_program *program,
                                          uintptr_t address) {
  struct machine machine;
  machine.program = program;
  machine.location = program->start;
  machine.row = machine.initial = (struct row){.cfa_form = CFA_IS_OTHER};
  machine.saved_count = 0;
  bool understood = run(&machine, program->common_instructions, address);
  machine.initial = machine.row;
  if (!understood || !run(&machine, program->instructions, address))
    return (struct mp_frame_rule){.kind = MP_FRAME_UNKNOWN};

  enum mp_frame_kind kind = kind_of(&machine.row, program->is_signal_frame);
  return (struct mp_frame_rule){
      .cfa_offset = (int32_t)machine.row.cfa_offset,
      .bp_offset = bp_offset_of(machine.row.bp, kind == MP_FRAME_REALIGNED ? AT_BP : AT_CFA),
      .kind = (uint8_t)kind};
}
