#include "typing/expression.h"

#include <dwarf.h>
#include <string.h>

enum { STACK_DEPTH = 16, WORD = sizeof(uint64_t) };
// Compilers split only small objects into registers. The second limit holds for all together.
enum { LARGEST_ASSEMBLED = 1024, ASSEMBLED_LIMIT = 64 * MP_MIB };

static bool read_register(const struct expression_context *context, uint64_t number,
                          uint64_t *value) {
  if (!context->registers || number >= MOST_REGISTERS || !(context->registers->known >> number & 1))
    return false;
  *value = context->registers->values[number];
  return true;
}

// Reads the entry of .debug_addr that an operation names.
static bool read_indexed(const struct expression_context *context, const Dwarf_Op *op,
                         uint64_t *value) {
  Dwarf_Attribute entry;
  return context->attribute && !dwarf_getlocation_attr(context->attribute, op, &entry) &&
         (!dwarf_formaddr(&entry, value) || !dwarf_formudata(&entry, value));
}

// For an operation that takes nothing from the stack: finds what it pushes. Returns false for any
// other, and if the value is unknown.
static bool find_operand(const struct expression_context *context, const Dwarf_Op *op,
                         uint64_t *value) {
  uint64_t base = 0;
  bool is_known = true;
  switch (op->atom) {
  case DW_OP_lit0 ... DW_OP_lit31:
    *value = op->atom - DW_OP_lit0;
    return true;
  case DW_OP_const1u ... DW_OP_consts:
    break;
  case DW_OP_addr: // The linker gives a variable that it has dropped the address 0.
    base = context->bias, is_known = op->number;
    break;
  case DW_OP_addrx:
  case DW_OP_GNU_addr_index:
    is_known = read_indexed(context, op, &base) && base;
    *value = base + context->bias;
    return is_known;
  case DW_OP_constx:
  case DW_OP_GNU_const_index:
    return read_indexed(context, op, value);
  case DW_OP_breg0 ... DW_OP_breg31:
    is_known = read_register(context, op->atom - DW_OP_breg0, &base);
    break;
  case DW_OP_bregx:
    is_known = read_register(context, op->number, &base);
    *value = base + op->number2;
    return is_known;
  case DW_OP_fbreg:
    is_known = (base = context->frame_base);
    break;
  case DW_OP_call_frame_cfa:
    return (*value = context->cfa);
  default:
    return false;
  }
  *value = base + op->number;
  return is_known;
}

// Applies an operation to the top of the stack. Returns false if it is no such operation.
static bool apply_unary(const struct expression_context *context, const Dwarf_Op *op,
                        uint64_t *top) {
  switch (op->atom) {
  case DW_OP_deref:
    *top = read_word(context->reader, *top);
    return true;
  case DW_OP_plus_uconst:
    *top += op->number;
    return true;
  case DW_OP_form_tls_address:
  case DW_OP_GNU_push_tls_address:
    *top += context->thread_storage;
    return context->thread_storage;
  default:
    return false;
  }
}

// As apply_unary(), for the two values at the top.
static bool apply_binary(const Dwarf_Op *op, uint64_t *left, uint64_t right) {
  switch (op->atom) {
  case DW_OP_plus:
    *left += right;
    return true;
  case DW_OP_minus:
    *left -= right;
    return true;
  case DW_OP_and:
    *left &= right;
    return true;
  default:
    return false;
  }
}

struct place evaluate_expression(const struct expression_context *context, const Dwarf_Op *ops,
                                 size_t count) {
  const struct place unknown = {PLACE_UNKNOWN, 0};
  uint64_t stack[STACK_DEPTH];
  size_t depth = 0;
  if (count == 1 && ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_regx &&
      (ops->atom <= DW_OP_reg31 || ops->atom == DW_OP_regx))
    return read_register(context,
                         ops->atom == DW_OP_regx ? ops->number : ops->atom - DW_OP_reg0 + 0U, stack)
               ? (struct place){PLACE_VALUE, *stack}
               : unknown;
  for (const Dwarf_Op *op = ops; op < ops + count; op++) {
    if (op->atom == DW_OP_stack_value && depth && op == ops + count - 1)
      return (struct place){PLACE_VALUE, stack[depth - 1]};
    if (depth < STACK_DEPTH && find_operand(context, op, &stack[depth]))
      depth++;
    else if (depth > 1 && apply_binary(op, &stack[depth - 2], stack[depth - 1]))
      depth--;
    else if (!depth || !apply_unary(context, op, &stack[depth - 1]))
      return unknown;
  }
  return depth ? (struct place){PLACE_MEMORY, stack[depth - 1]} : unknown;
}

// Copies one piece of an object. Returns whether it is known.
static bool copy_piece(const struct expression_context *context, struct place place, uint8_t *to,
                       size_t size) {
  if (place.kind == PLACE_VALUE)
    memcpy(to, &place.value, MIN(size, WORD));
  return place.kind == PLACE_MEMORY ? cached_read(context->reader->cache, place.value, to, size)
                                    : place.kind == PLACE_VALUE;
}

uint64_t locate_object(const struct expression_context *context, const Dwarf_Op *ops, size_t count,
                       uint64_t size) {
  GByteArray *assembled = context->reader->assembled;
  const struct place whole = evaluate_expression(context, ops, count);
  if (whole.kind == PLACE_MEMORY)
    return whole.value < ASSEMBLED_START ? whole.value : 0;
  if (size > LARGEST_ASSEMBLED || assembled->len > ASSEMBLED_LIMIT)
    return 0;
  uint8_t bytes[LARGEST_ASSEMBLED] = {0};
  bool is_known = copy_piece(context, whole, bytes, size);
  for (size_t first = 0, index = 0, offset = 0; index < count; index++) {
    if (ops[index].atom == DW_OP_bit_piece ||
        (ops[index].atom == DW_OP_piece && ops[index].number > size - offset))
      break;
    if (ops[index].atom != DW_OP_piece)
      continue;
    is_known |= copy_piece(context, evaluate_expression(context, ops + first, index - first),
                           bytes + offset, ops[index].number);
    offset += ops[index].number;
    first = index + 1;
  }
  const uint64_t address = ASSEMBLED_START + assembled->len;
  if (is_known)
    g_byte_array_append(assembled, bytes, (guint)mp_round_up(size, WORD));
  return is_known ? address : 0;
}
