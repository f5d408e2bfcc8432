#include "unwind/frame_program.h"

enum { SAVED_ROWS = 8 };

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
  // These toggle whether the return address is signed. We always strip signatures, so ignore them.
  CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
  CFA_NEGATE_RA_STATE = 0x2d,
  CFA_GNU_ARGS_SIZE = 0x2e,
  // The remaining instructions carry an operand in their low six bits.
  CFA_ADVANCE_LOC = 0x40,
  CFA_OFFSET = 0x80,
  CFA_RESTORE = 0xc0,
  CFA_OPERAND = 0x3f,
};

struct machine {
  const struct mp_frame_program *program;
  uintptr_t location;
  struct mp_frame_places *row, initial, saved[SAVED_ROWS];
  size_t saved_count;
};

static struct mp_place place_of(struct mp_cursor *code, enum mp_place_kind kind, uint64_t base,
                                uint64_t value) {
  if (value != (uint64_t)(int32_t)value)
    mp_cursor_fail(code);
  return (struct mp_place){(int32_t)value, (uint8_t)kind, (uint8_t)mp_min(base, UINT8_MAX)};
}

static struct mp_place take_expression(const struct machine *machine, struct mp_cursor *code,
                                       enum mp_place_kind kind) {
  uint64_t offset = code->at - machine->program->instructions.at;
  mp_cursor_take(code, mp_cursor_unsigned(code));
  return place_of(code, kind, 0, offset);
}

static struct mp_place take_place(const struct machine *machine, struct mp_cursor *code,
                                  uint8_t instruction, uint64_t number) {
  const uint64_t data_step = machine->program->data_step;
  switch (instruction) {
  case CFA_OFFSET_EXTENDED:
  case CFA_OFFSET_EXTENDED_SF:
    return place_of(code, MP_PLACE_AT_CFA, 0,
                    mp_cursor_leb128(code, instruction == CFA_OFFSET_EXTENDED_SF) * data_step);
  case CFA_VAL_OFFSET:
  case CFA_VAL_OFFSET_SF:
    return place_of(code, MP_PLACE_IS_CFA, 0,
                    mp_cursor_leb128(code, instruction == CFA_VAL_OFFSET_SF) * data_step);
  case CFA_RESTORE_EXTENDED:
    return machine->initial.registers[number % MP_REGISTER_COUNT];
  case CFA_UNDEFINED:
    return place_of(code, MP_PLACE_UNDEFINED, 0, 0);
  case CFA_SAME_VALUE:
    return place_of(code, MP_PLACE_UNCHANGED, 0, 0);
  case CFA_REGISTER:
    return place_of(code, MP_PLACE_IN_REGISTER, mp_cursor_unsigned(code), 0);
  case CFA_EXPRESSION:
    return take_expression(machine, code, MP_PLACE_AT_EXPRESSION);
  case CFA_VAL_EXPRESSION:
    return take_expression(machine, code, MP_PLACE_IS_EXPRESSION);
  default:
    return place_of(code, MP_PLACE_UNDEFINED, 0, mp_cursor_fail(code));
  }
}

static void step_register(struct machine *machine, struct mp_cursor *code, uint8_t instruction,
                          uint64_t number) {
  struct mp_place place = take_place(machine, code, instruction, number);
  if (number < MP_REGISTER_COUNT)
    machine->row->registers[number] = place;
}

static void step_cfa(struct machine *machine, struct mp_cursor *code, uint8_t instruction) {
  struct mp_place *cfa = &machine->row->cfa;
  bool keeps_base = instruction == CFA_DEF_CFA_OFFSET || instruction == CFA_DEF_CFA_OFFSET_SF;
  uint64_t base = keeps_base ? cfa->base : mp_cursor_unsigned(code), offset = (uint64_t)cfa->value;
  if (instruction == CFA_DEF_CFA_SF || instruction == CFA_DEF_CFA_OFFSET_SF)
    offset = mp_cursor_signed(code) * machine->program->data_step;
  else if (instruction != CFA_DEF_CFA_REGISTER)
    offset = mp_cursor_unsigned(code);
  // Setting only the register or only the offset is invalid if the CFA is an expression.
  bool is_whole = cfa->kind == MP_PLACE_IN_REGISTER || instruction == CFA_DEF_CFA ||
                  instruction == CFA_DEF_CFA_SF;
  *cfa = place_of(code, is_whole ? MP_PLACE_IN_REGISTER : MP_PLACE_UNDEFINED, base, offset);
}

static void step(struct machine *machine, struct mp_cursor *code) {
  const struct mp_frame_program *program = machine->program;
  struct mp_frame_places *row = machine->row;
  uint8_t instruction = mp_cursor_byte(code), operand = instruction & CFA_OPERAND;
  switch (instruction >= CFA_ADVANCE_LOC ? instruction - operand : instruction) {
  case CFA_NOP:
  case CFA_NEGATE_RA_STATE_WITH_PC:
  case CFA_NEGATE_RA_STATE:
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
    step_register(machine, code, CFA_OFFSET_EXTENDED, operand);
    break;
  case CFA_RESTORE:
    step_register(machine, code, CFA_RESTORE_EXTENDED, operand);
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
  case CFA_DEF_CFA_OFFSET:
  case CFA_DEF_CFA_OFFSET_SF:
    step_cfa(machine, code, instruction);
    break;
  case CFA_DEF_CFA_EXPRESSION:
    row->cfa = take_expression(machine, code, MP_PLACE_IS_EXPRESSION);
    break;
  case CFA_GNU_ARGS_SIZE:
    mp_cursor_unsigned(code);
    break;
  default:
    step_register(machine, code, instruction, mp_cursor_unsigned(code));
  }
}

static bool run(struct machine *machine, struct mp_cursor code, uintptr_t address) {
  while (code.at < code.end && machine->location <= address)
    step(machine, &code);
  return !code.failed;
}

bool mp_frame_program_run(const struct mp_frame_program *program, uintptr_t address,
                          struct mp_frame_row *row) {
  *row = (struct mp_frame_row){.places.cfa.kind = MP_PLACE_UNDEFINED,
                               .expressions = program->instructions.at,
                               .is_signal_frame = program->is_signal_frame};
  struct machine machine;
  machine.program = program;
  machine.location = program->start;
  machine.row = &row->places;
  machine.initial = row->places;
  machine.saved_count = 0;
  bool understood = run(&machine, program->common_instructions, address);
  machine.initial = row->places;
  return understood && run(&machine, program->instructions, address);
}
