#include "unwind/full_unwinder.h"

#include "loader/modules.h"
#include "unwind/eh_frame.h"

enum { WORD = sizeof(uintptr_t), STEP_LIMIT = 1000, OPERAND_LIMIT = 8 };

#define BIT(number) (UINT64_C(1) << (number))

enum operation {
  CONST1U = 0x08, // Up to CONST8S: unsigned and signed in turn.
  CONST8S = 0x0f,
  CONSTU = 0x10,
  CONSTS = 0x11,
  AND = 0x1a,
  MINUS = 0x1c,
  MUL = 0x1e,
  PLUS = 0x22,
  PLUS_UCONST = 0x23,
  SHL = 0x24,
  GE = 0x2a,
  LIT0 = 0x30,
  LIT31 = 0x4f,
};

__attribute__((no_sanitize("address"))) static bool load(struct mp_stack_probe *probe,
                                                         uintptr_t address, uintptr_t *value) {
  if (!mp_stack_probe_around(probe, address).size)
    return false;
  *value = *(const uintptr_t *)address;
  return true;
}

static bool read_register(const struct mp_registers *registers, unsigned number, uintptr_t *value) {
  if (number >= MP_REGISTER_COUNT || !(registers->known >> number & 1))
    return false;
  *value = registers->values[number];
  return true;
}

// Reads the value that an operation pushes. Returns false for any other operation, or an unknown
// register.
static bool read_operand(struct mp_cursor *code, uint8_t operation,
                         const struct mp_registers *registers, uintptr_t *value) {
  if (operation >= LIT0 && operation <= LIT31) {
    *value = operation - LIT0;
  } else if (operation >= CONST1U && operation <= CONST8S) {
    unsigned size = 1u << (operation - CONST1U) / 2;
    uint64_t sign = operation % 2 ? (uint64_t)1 << (8 * size - 1) : 0;
    *value = (mp_cursor_fixed(code, size) ^ sign) - sign;
  } else if (operation == CONSTU || operation == CONSTS) {
    *value = mp_cursor_leb128(code, operation == CONSTS);
  } else if (read_register(registers, (unsigned)operation - MP_OPERATION_BREG0, value)) {
    *value += mp_cursor_signed(code);
  } else {
    return false;
  }
  return true;
}

static bool combine(uint8_t operation, uintptr_t *left, uintptr_t right) {
  switch (operation) {
  case AND:
    return *left &= right, true;
  case MINUS:
    return *left -= right, true;
  case MUL:
    return *left *= right, true;
  case PLUS:
    return *left += right, true;
  case SHL:
    return *left <<= right % 64, true;
  case GE:
    return *left = (intptr_t)*left >= (intptr_t)right, true;
  default:
    return false;
  }
}

bool mp_evaluate(struct mp_cursor expression, const struct mp_registers *registers,
                 const uintptr_t *first, struct mp_stack_probe *probe, uintptr_t *result) {
  uintptr_t operands[OPERAND_LIMIT] = {first ? *first : 0};
  size_t count = first != NULL;
  while (expression.at < expression.end && count < OPERAND_LIMIT) {
    uint8_t operation = mp_cursor_byte(&expression);
    if (read_operand(&expression, operation, registers, &operands[count]))
      count++;
    else if (count && operation == PLUS_UCONST)
      operands[count - 1] += mp_cursor_unsigned(&expression);
    else if (count > 1 && combine(operation, &operands[count - 2], operands[count - 1]))
      count--;
    else if (!count || operation != MP_OPERATION_DEREF ||
             !load(probe, operands[count - 1], &operands[count - 1]))
      return false;
  }
  *result = count ? operands[count - 1] : 0;
  return count && !expression.failed && expression.at == expression.end;
}

// `cfa` is NULL when the value to find is the CFA itself.
static bool find_value(const struct mp_frame_row *row, struct mp_place place,
                       const struct mp_registers *registers, const uintptr_t *cfa,
                       struct mp_stack_probe *probe, uintptr_t *value) {
  if (place.kind == MP_PLACE_AT_EXPRESSION || place.kind == MP_PLACE_IS_EXPRESSION) {
    if (!mp_evaluate(mp_place_expression(row, place), registers, cfa, probe, value))
      return false;
  } else if (place.kind == MP_PLACE_IN_REGISTER && read_register(registers, place.base, value)) {
    *value += (uintptr_t)place.value;
  } else if (cfa && (place.kind == MP_PLACE_AT_CFA || place.kind == MP_PLACE_IS_CFA)) {
    *value = *cfa + (uintptr_t)place.value;
  } else {
    return false;
  }
  return (place.kind != MP_PLACE_AT_CFA && place.kind != MP_PLACE_AT_EXPRESSION) ||
         load(probe, *value, value);
}

// Builds the row for a frame without a table. The walk has already validated its frame pointer.
static void describe_linked_frame(struct mp_frame_row *row) {
  row->is_signal_frame = false;
  for (size_t number = 0; number < MP_REGISTER_COUNT; number++)
    row->places.registers[number] = (struct mp_place){.kind = MP_PLACE_UNDEFINED};
  row->places.cfa = (struct mp_place){2 * WORD, MP_PLACE_IN_REGISTER, MP_REGISTER_BP};
  row->places.registers[MP_REGISTER_SP].kind = MP_PLACE_UNCHANGED;
  row->places.registers[MP_REGISTER_BP] = (struct mp_place){-2 * WORD, MP_PLACE_AT_CFA, 0};
  row->places.registers[MP_REGISTER_RETURN] = (struct mp_place){-WORD, MP_PLACE_AT_CFA, 0};
}

static bool step(struct mp_registers *registers, struct mp_stack_probe *probe,
                 struct mp_arena *arena) {
  const uintptr_t address = registers->values[MP_REGISTER_PC] - 1;
  const struct mp_module *module = mp_module_at(address, arena);
  struct mp_frame_row row;
  enum mp_row_search search = module ? mp_module_row(module, address, &row) : MP_ROW_ABSENT;
  if (search == MP_ROW_ABSENT)
    describe_linked_frame(&row);
  uintptr_t cfa;
  if (search == MP_ROW_MALFORMED || !find_value(&row, row.places.cfa, registers, NULL, probe, &cfa))
    return false;

  struct mp_registers caller = *registers;
  caller.known &= (MP_KEPT_ACROSS_CALLS | BIT(MP_REGISTER_RETURN)) & ~BIT(MP_REGISTER_PC);
  caller.values[MP_REGISTER_SP] = cfa;
  for (unsigned number = 0; number < MP_REGISTER_COUNT; number++) {
    struct mp_place place = row.places.registers[number];
    if (place.kind == MP_PLACE_UNCHANGED)
      continue;
    bool is_known = find_value(&row, place, registers, &cfa, probe, &caller.values[number]);
    caller.known = (caller.known & ~BIT(number)) | (uint64_t)is_known << number;
  }
  const unsigned source = row.is_signal_frame && caller.known & BIT(MP_REGISTER_PC)
                              ? MP_REGISTER_PC
                              : MP_REGISTER_RETURN;
  const uint64_t has_pc = caller.known >> source & 1;
  // After a signal, the PC is the interrupted instruction. Add 1, since lookups subtract 1.
  caller.values[MP_REGISTER_PC] = mp_unsigned(caller.values[source]) + row.is_signal_frame;
  caller.known = (caller.known & ~BIT(source)) | has_pc << MP_REGISTER_PC;
  *registers = caller;
  return caller.known >> MP_REGISTER_PC & caller.known >> MP_REGISTER_SP & 1;
}

MP_NOINLINE bool mp_unwind_in_full(struct mp_registers *registers, uintptr_t sp,
                                   uintptr_t return_address, struct mp_stack_probe *probe,
                                   struct mp_arena *arena) {
  if (!registers->known) {
    mp_store_registers(registers->values);
    registers->known = MP_KEPT_ACROSS_CALLS | BIT(MP_REGISTER_PC);
  }
  for (int steps = 0; steps < STEP_LIMIT; steps++) {
    bool is_it = registers->values[MP_REGISTER_SP] == sp &&
                 registers->values[MP_REGISTER_PC] == return_address;
    if (!step(registers, probe, arena))
      return false;
    if (is_it)
      return true;
  }
  return false;
}
