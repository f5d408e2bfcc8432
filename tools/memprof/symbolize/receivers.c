#include "symbolize/receivers.h"

#include "profile/profile.h"
#include "symbolize/pointer_flow.h"
#include "types/dies.h"

#include <stdlib.h>

// Limits for one call: the depth of scopes, and the DIEs and location ranges that are read. Only
// generated functions come near them.
enum { NESTING_LIMIT = 256, WORK_LIMIT = 1 << 17 };
enum { CALLEE_LIMIT = 4 }; // A header is set up before much else is done with its block.
enum { AT_LLVM_ALLOC_TYPE = 0x3e0e, WORD = 8 };

// A set of the flow's points, with a bit for each.
typedef unsigned __int128 point_set;
G_STATIC_ASSERT(POINT_LIMIT <= 8 * sizeof(point_set));

#define FOR_EACH_POINT(point, self, set)                                                           \
  for (const struct flow_point *point = (self)->flow->points;                                      \
       (point) < (self)->flow->points + (self)->flow->count; (point)++)                            \
    if ((set) >> ((point) - (self)->flow->points) & 1)

struct global {
  uint64_t address;
  Dwarf_Die die;
};

struct receiver_finder {
  const struct elf_file *binary;
  struct debug_info *info;
  struct type_module *types;
  struct merged_code *merged;
  Dwarf_CFI *frames;   // May be NULL.
  GHashTable *globals; // From a unit to a GArray of its globals.
  struct pointer_flow flow, callee_flow;
};

// How much a receiver proves.
enum evidence {
  USED_AS,     // Code that is called later takes it as this type. It may be only the first member.
  DECLARED_AS, // The allocating code itself gives it this type.
  CONSTRUCTED_AS,
};

// The search for one call.
struct search {
  struct receiver_finder *finder;
  const struct pointer_flow *flow;
  uint64_t call, return_address;
  Dwarf_Die *function;
  uint64_t missing_base; // See debug_info_missing_base().
  int budget;
  point_set writes;      // Stores into the block, and constructors that are called on it.
  point_set named_calls; // Calls whose target a DIE has named.
  const struct type *type, *bytes, *constructed;
  const struct type *unplaced; // Of an inlined constructor that writes to the block.
  bool is_declared, has_conflict, has_frame_pointer;
};

struct receiver_finder *receiver_finder_new(const struct elf_file *binary, struct debug_info *info,
                                            struct type_module *types, struct merged_code *merged) {
  struct receiver_finder *self = g_new(struct receiver_finder, 1);
  self->binary = binary;
  self->info = info;
  self->types = types;
  self->merged = merged;
  self->frames = dwarf_getcfi_elf(binary->elf);
  self->globals = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
  return self;
}

void receiver_finder_free(struct receiver_finder *self) {
  dwarf_cfi_end(self->frames);
  g_hash_table_unref(self->globals);
  g_free(self);
}

// Notes that the block has been taken for an object of `type`, which may be NULL.
static void add_type(struct search *self, const struct type *type, enum evidence evidence) {
  const bool is_record = type && (type->kind == TYPE_STRUCT || type->kind == TYPE_UNION);
  if (!type || type->kind == TYPE_FUNCTION || (evidence == USED_AS && !is_record))
    return;
  if (type->kind == TYPE_CHARACTER) {
    self->bytes = self->bytes ?: type;
    return;
  }
  if (!self->type || (type != self->type && type_begins_with(type, self->type)))
    self->type = type, self->is_declared = false;
  else if (!type_begins_with(self->type, type))
    self->has_conflict = true;
  self->is_declared |= type == self->type && evidence == DECLARED_AS;
  if (type == self->type && evidence == CONSTRUCTED_AS)
    self->constructed = type;
}

// Notes that the block's address is stored `offset` bytes into an object of `type`.
static void add_field(struct search *self, const struct type *type, uint64_t offset) {
  while (type && type->kind != TYPE_POINTER) {
    const struct type *inner = type->element;
    if (inner && inner->size)
      offset %= inner->size;
    FOR_EACH_FIELD(field, type)
    if (!inner && type->kind == TYPE_STRUCT && offset - field->offset < field->type->size &&
        field->type->size >= WORD)
      inner = field->type, offset -= field->offset;
    type = inner;
  }
  if (type && !offset)
    add_type(self, type_target(type), DECLARED_AS);
}

// The offset from the step's address at which it stores the block's address, or -1.
static int stored_at(const struct flow_point *point) {
  return point->step.kind != STEP_STORE                ? -1
         : !offset_in_block(point, point->step.value)  ? 0
         : !offset_in_block(point, point->step.second) ? WORD
                                                       : -1;
}

// What to add to a range of the function that begins at `start`. libdw does not tell a range that
// lacks its base from an absolute one, but the right reading lies nearer to the call.
static uint64_t shift_of(const struct search *self, uint64_t start) {
  return start + self->missing_base / 2 < self->call ? self->missing_base : 0;
}

static point_set points_between(const struct search *self, uint64_t start, uint64_t end) {
  point_set set = 0;
  end += shift_of(self, start);
  start += shift_of(self, start);
  for (size_t index = 0; index < self->flow->count; index++)
    if (start <= self->flow->points[index].address && self->flow->points[index].address < end)
      set |= (point_set)1 << index;
  return set;
}

static point_set set_of(const struct search *self, const struct flow_point *point) {
  return (point_set)1 << (point - self->flow->points);
}

// The slot that an operation names by a register and an offset, if it does.
static struct stack_slot based_slot(const Dwarf_Op *operation) {
  const bool is_extended = operation->atom == DW_OP_bregx;
  const uint64_t base = is_extended ? operation->number : (uint64_t)operation->atom - DW_OP_breg0;
  return (struct stack_slot){(uint8_t)MIN(base, NO_REGISTER),
                             (int32_t)(is_extended ? operation->number2 : operation->number)};
}

// The canonical frame address at an instruction, from the unwind table.
static struct stack_slot frame_address(const struct receiver_finder *finder, uint64_t address) {
  struct stack_slot slot = {NO_REGISTER, 0};
  Dwarf_Frame *frame = NULL;
  Dwarf_Op *operations;
  size_t count;
  if (!dwarf_cfi_addrframe(finder->frames, address, &frame) &&
      !dwarf_frame_cfa(frame, &operations, &count) && count == 1)
    slot = based_slot(operations);
  free(frame);
  return slot;
}

// The slot that a variable's location names at an instruction, if it names one.
static struct stack_slot slot_at(const struct search *self, const Dwarf_Op *location,
                                 uint64_t address) {
  Dwarf_Attribute attribute;
  Dwarf_Op *base;
  size_t count;
  if (location->atom != DW_OP_fbreg)
    return based_slot(location);
  if (!dwarf_attr(self->function, DW_AT_frame_base, &attribute) ||
      dwarf_getlocation_addr(&attribute, address, &base, &count, 1) != 1 || count != 1)
    return (struct stack_slot){NO_REGISTER, 0};
  struct stack_slot slot = base->atom == DW_OP_call_frame_cfa ? frame_address(self->finder, address)
                           : base->atom >= DW_OP_reg0 && base->atom <= DW_OP_reg31
                               ? (struct stack_slot){base->atom - DW_OP_reg0, 0}
                               : based_slot(base);
  slot.offset += (int32_t)location->number;
  return slot;
}

// Adds the field that gets the block at `point`, if it is in the variable or in what that points
// to. The variable is in the register `number`, or else at `slot`.
static void add_stored_field(struct search *self, Dwarf_Die *variable, bool is_pointer,
                             const struct flow_point *point, unsigned number,
                             struct stack_slot slot) {
  const struct machine_step *step = &point->step;
  if (stored_at(point) < 0 || step->base == NO_REGISTER)
    return;
  const uint64_t offset = (uint64_t)step->offset + (uint64_t)stored_at(point);
  if (is_pointer && (step->base == number || slots_are_same(point->sources[step->base], slot))) {
    const struct type *pointer = type_of_entity(self->finder->types, variable);
    add_field(self, pointer ? type_target(pointer) : NULL, offset);
  } else if (!is_pointer && step->base == slot.base && (int64_t)offset >= slot.offset) {
    add_field(self, type_of_entity(self->finder->types, variable), offset - (uint64_t)slot.offset);
  }
}

static bool has_pointer_type(Dwarf_Die *entity) {
  Dwarf_Die type;
  return die_follow(entity, DW_AT_type, &type) && die_peel(&type) &&
         is_pointer_tag(dwarf_tag(&type));
}

// Whether the variable holds the block's address at some point. Adds the fields that get it through
// the variable. `scope` has the points at which the variable exists.
static bool visit_variable(struct search *self, Dwarf_Die *variable, point_set scope) {
  Dwarf_Attribute attribute;
  Dwarf_Addr base, start, end;
  Dwarf_Op *location;
  size_t count;
  bool holds = false;
  if (!dwarf_attr(variable, DW_AT_location, &attribute))
    return false;
  const bool is_pointer = has_pointer_type(variable);
  for (ptrdiff_t at = 0;
       --self->budget > 0 &&
       (at = dwarf_getlocations(&attribute, at, &base, &start, &end, &location, &count)) > 0;) {
    const point_set points = count != 1              ? 0
                             : end == (Dwarf_Addr)-1 ? scope
                                                     : points_between(self, start, end);
    if (!points)
      continue;
    const unsigned number = MIN((unsigned)location->atom - DW_OP_reg0, NO_REGISTER);
    FOR_EACH_POINT(point, self, points) {
      // The instruction after a store is the first with the pointer in a slot.
      const bool follows_store = point > self->flow->points && stored_at(point - 1) >= 0;
      const struct stack_slot slot =
          number == NO_REGISTER && (follows_store || stored_at(point) >= 0)
              ? slot_at(self, location, point->address)
              : (struct stack_slot){NO_REGISTER, 0};
      holds |= is_pointer && (!offset_in_block(point, number) || slot_holds_block(point, slot));
      add_stored_field(self, variable, is_pointer, point, number, slot);
    }
  }
  return holds;
}

// What a pointer variable or a function's pointer result points to, or NULL.
static const struct type *target_of(const struct search *self, Dwarf_Die *entity) {
  const struct type *type =
      has_pointer_type(entity) ? type_of_entity(self->finder->types, entity) : NULL;
  return type ? type_target(type) : NULL;
}

// Sets `object` to the `this` parameter of a function, if that is a constructor.
static bool find_constructed(Dwarf_Die *function, Dwarf_Die *object) {
  const char *name = dwarf_diename(function);
  Dwarf_Die abstract, type;
  if (!name)
    return false;
  if (!die_follow(function, DW_AT_abstract_origin, &abstract))
    abstract = *function;
  FOR_EACH_CHILD(child, &abstract) {
    if (dwarf_tag(&child) != DW_TAG_formal_parameter)
      continue;
    const size_t length = strcspn(name, "<");
    const char *owner = dwarf_hasattr_integrate(&child, DW_AT_artificial) &&
                                die_follow(&child, DW_AT_type, &type) && die_peel(&type) &&
                                die_follow(&type, DW_AT_type, &type) && die_peel(&type)
                            ? dwarf_diename(&type)
                            : NULL;
    *object = child;
    return owner && ((strcspn(owner, "<") == length && !strncmp(owner, name, length)) ||
                     g_str_has_prefix(name, "__ct_"));
  }
  return false;
}

// Notes a call of `function` at `point`, if that runs a constructor within the block.
static void add_call(struct search *self, const struct flow_point *point, Dwarf_Die *function) {
  const int32_t offset = offset_in_block(point, calling_convention.first_argument);
  Dwarf_Die object;
  self->named_calls |= set_of(self, point);
  if (offset == VARYING_OFFSET || !find_constructed(function, &object))
    return;
  self->writes |= set_of(self, point);
  if (!offset)
    add_type(self, target_of(self, &object), CONSTRUCTED_AS);
}

// Reads a DIE that describes a call. clang may say there what the allocating call is for.
static void visit_call_site(struct search *self, Dwarf_Die *site) {
  Dwarf_Attribute attribute;
  Dwarf_Addr end;
  Dwarf_Die other;
  if (dwarf_formaddr(dwarf_attr(site, DW_AT_call_return_pc, &attribute)
                         ?: dwarf_attr(site, DW_AT_low_pc, &attribute),
                     &end))
    return;
  if (end == self->return_address && die_follow(site, AT_LLVM_ALLOC_TYPE, &other)) {
    add_type(self, type_of_die(self->finder->types, &other), CONSTRUCTED_AS);
    add_type(self, type_of_die(self->finder->types, &other), DECLARED_AS);
  }
  FOR_EACH_POINT(point, self, ~(point_set)0)
  if (point->step.kind == STEP_CALL && point->address + point->step.length == end &&
      (die_follow(site, DW_AT_call_origin, &other) ||
       die_follow(site, DW_AT_abstract_origin, &other)))
    add_call(self, point, &other);
}

// Whether the scope has the allocating call. Sets `points` to those that it has.
static bool measure_scope(struct search *self, Dwarf_Die *scope, point_set *points) {
  Dwarf_Addr base, start, end;
  bool has_call = false;
  *points = 0;
  for (ptrdiff_t at = 0;
       --self->budget > 0 && (at = dwarf_ranges(scope, at, &base, &start, &end)) > 0;) {
    has_call |= self->call - shift_of(self, start) - start < end - start;
    *points |= points_between(self, start, end);
  }
  return has_call;
}

// Visits the variables of a scope that has `points`, and its inner scopes.
//
// An optimised constructor may have no location for `this`. It then counts if it writes to the
// block, unless another of its parameters may be how it reaches the block.
static void visit_scope(struct search *self, Dwarf_Die *scope, point_set points, bool is_allocating,
                        int depth) {
  Dwarf_Die object;
  const bool is_constructor = !is_allocating && dwarf_tag(scope) == DW_TAG_inlined_subroutine &&
                              find_constructed(scope, &object);
  bool may_construct = is_constructor;
  FOR_EACH_CHILD(child, scope) {
    const int tag = dwarf_tag(&child);
    point_set inner;
    if (--self->budget <= 0 || depth > NESTING_LIMIT)
      return;
    if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
      const bool holds = visit_variable(self, &child, points),
                 is_this = is_constructor && dwarf_hasattr_integrate(&child, DW_AT_artificial),
                 has_place = dwarf_hasattr(&child, DW_AT_location) ||
                             dwarf_hasattr(&child, DW_AT_const_value);
      if (holds)
        add_type(self, target_of(self, &child),
                 is_this         ? CONSTRUCTED_AS
                 : is_allocating ? DECLARED_AS
                                 : USED_AS);
      if (may_construct &&
          (is_this ? has_place : holds || (!has_place && has_pointer_type(&child))))
        may_construct = false;
    } else if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
      visit_call_site(self, &child);
    } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) {
      const bool has_call = measure_scope(self, &child, &inner);
      if (inner || has_call)
        visit_scope(self, &child, inner, has_call || (is_allocating && tag == DW_TAG_lexical_block),
                    depth + 1);
    }
  }
  const struct type *type =
      may_construct && points & self->writes ? target_of(self, &object) : NULL;
  if (type && (!self->unplaced || type->size >= self->unplaced->size))
    self->unplaced = type;
}

// Adds the constructors that are called on the block and that no DIE of a call has named. Their
// symbols tell them from other functions, whose units then need not be read.
static void add_constructor_calls(struct search *self) {
  g_autoptr(GArray) scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
  FOR_EACH_POINT(point, self, ~self->named_calls) {
    const char *symbol =
        point->step.kind == STEP_CALL &&
                offset_in_block(point, calling_convention.first_argument) != VARYING_OFFSET
            ? debug_info_symbol(self->finder->info, point->step.target)
            : NULL;
    if (!symbol || !(strstr(symbol, "C1") || strstr(symbol, "C2")) ||
        is_folded_function(self->finder->merged, point->step.target))
      continue;
    debug_info_scopes(self->finder->info, point->step.target, scopes);
    if (scopes->len)
      add_call(self, point, &g_array_index(scopes, Dwarf_Die, scopes->len - 1));
  }
}

// Lists the variables with a fixed address in a unit or a namespace.
static void list_globals(GArray *globals, Dwarf_Die *scope, int depth) {
  FOR_EACH_CHILD(child, scope) {
    Dwarf_Attribute location, indexed;
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_tag(&child) == DW_TAG_namespace && depth < NESTING_LIMIT)
      list_globals(globals, &child, depth + 1);
    if (dwarf_tag(&child) != DW_TAG_variable || !dwarf_attr(&child, DW_AT_location, &location) ||
        dwarf_getlocation(&location, &operations, &count) || count != 1)
      continue;
    struct global global = {operations->number, child};
    if (operations->atom == DW_OP_addr ||
        (operations->atom == DW_OP_addrx &&
         !dwarf_getlocation_attr(&location, operations, &indexed) &&
         !dwarf_formaddr(&indexed, &global.address)))
      g_array_append_val(globals, global);
  }
}

// Adds the global of the function's unit, or its field, that gets the block's address.
static void add_global(struct search *self, uint64_t address) {
  GArray *globals = g_hash_table_lookup(self->finder->globals, self->function->cu);
  Dwarf_Die unit;
  if (!globals) {
    globals = g_array_new(FALSE, FALSE, sizeof(struct global));
    g_hash_table_insert(self->finder->globals, self->function->cu, globals);
    if (dwarf_diecu(self->function, &unit, NULL, NULL))
      list_globals(globals, &unit, 0);
  }
  struct global nearest = {0};
  FOR_EACH_IN(globals, global, global)
  if (global->address <= address && global->address > nearest.address)
    nearest = *global;
  const struct type *type =
      nearest.address ? type_of_entity(self->finder->types, &nearest.die) : NULL;
  if (type && address - nearest.address < type->size)
    add_field(self, type, address - nearest.address);
}

// Where in the block a point of `writes` writes.
static int64_t written_offset(const struct flow_point *point) {
  return point->step.kind == STEP_CALL
             ? offset_in_block(point, calling_convention.first_argument)
             : offset_in_block(point, point->step.base) + point->step.offset;
}

// Whether the code writes like a loop over elements of `size` bytes: one instruction at two places,
// and never at only one, as it would to a header.
static bool writes_elements(const struct search *self, uint64_t size) {
  FOR_EACH_POINT(point, self, self->writes) {
    bool is_repeated = false;
    FOR_EACH_POINT(other, self, self->writes) {
      const uint64_t distance = (uint64_t)llabs(written_offset(other) - written_offset(point));
      is_repeated |= distance && (other->address == point->address || distance == size);
    }
    if (!is_repeated)
      return false;
  }
  return self->writes;
}

// The flow's stores at a known place in the block.
static point_set find_writes(const struct search *self) {
  point_set writes = 0;
  FOR_EACH_POINT(point, self, ~(point_set)0)
  if (point->step.kind == STEP_STORE && !point->step.is_indexed &&
      offset_in_block(point, point->step.base) != VARYING_OFFSET)
    writes |= set_of(self, point);
  return writes;
}

// Whether one of the first functions that are called with the block fills it in as one object of
// `size` bytes, as the function does that sets up a header.
static bool is_filled_by_callee(const struct search *self, uint64_t size) {
  struct search callee = {.flow = &self->finder->callee_flow};
  int calls_left = CALLEE_LIMIT;
  FOR_EACH_POINT(point, self, ~(point_set)0) {
    if (point->step.kind != STEP_CALL || !point->step.target)
      continue;
    uint32_t arguments = 0;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
      arguments |= (uint32_t)!offset_in_block(point, number) << number;
    arguments &= ~calling_convention.preserved;
    if (!arguments || calls_left-- <= 0)
      continue;
    follow_pointer(&self->finder->callee_flow, self->finder->binary, point->step.target, arguments,
                   self->has_frame_pointer);
    if ((callee.writes = find_writes(&callee)))
      return !writes_elements(&callee, size);
  }
  return false;
}

// Whether the type has a pointer to its own kind, as the header of an arena's chunk has.
static bool is_linked(const struct type *type) {
  FOR_EACH_FIELD(field, type)
  if (field->type->name == type_pointer_to(type)->name)
    return true;
  return false;
}

static void search_function(struct search *self) {
  visit_scope(self, self->function, ~(point_set)0, true, 0);
  const point_set known_writes = self->writes;
  add_constructor_calls(self);
  if (self->writes != known_writes) // An inlined constructor may have called that of its base.
    visit_scope(self, self->function, ~(point_set)0, true, 0);
  FOR_EACH_POINT(point, self, ~(point_set)0)
  if (stored_at(point) >= 0 && point->step.base == NO_REGISTER)
    add_global(self, (uint64_t)point->step.offset);
  if (self->flow->flags & MEMPROF_FRAME_RETURNS)
    add_type(self, target_of(self, self->function), DECLARED_AS);
  if (self->unplaced && (!self->type || type_begins_with(self->unplaced, self->type)))
    add_type(self, self->unplaced, CONSTRUCTED_AS);
}

// What the receivers say together.
static struct frame_type conclude(const struct search *self) {
  struct frame_type result = {NULL, self->flow->flags, true};
  const struct type *type = self->type ?: self->bytes;
  const bool is_record = type && type->field_count;
  if (self->has_conflict || self->budget <= 0 || (self->type && self->bytes && !is_record) ||
      (is_record && type != self->constructed &&
       has_rival_type(self->finder->merged, self->function, type)))
    return result.flags |= MEMPROF_FRAME_CONFLICT, result;
  if (self->writes ? !writes_elements(self, type ? type->size : 0)
                   : self->type && is_record && is_filled_by_callee(self, type->size))
    result.flags |= MEMPROF_FRAME_SINGLE | MEMPROF_FRAME_FILLED;
  else if (!self->writes && self->type && (!self->is_declared || self->bytes || is_linked(type)))
    result.flags |= MEMPROF_FRAME_SINGLE;
  if (type && type->size && (!type->is_polymorphic || type == self->constructed))
    result.type = type_as_block(type, false);
  else if (type)
    result.flags |= MEMPROF_FRAME_SINGLE;
  return result;
}

struct frame_type find_receivers(struct receiver_finder *finder, uint64_t address,
                                 Dwarf_Die *function) {
  struct search self = {finder,
                        &finder->flow,
                        address,
                        (address | (calling_convention.instruction_alignment - 1u)) + 1,
                        function,
                        debug_info_missing_base(finder->info, address),
                        .budget = WORK_LIMIT};
  self.has_frame_pointer = calling_convention.reserves_frame_pointer ||
                           frame_address(finder, address).base == calling_convention.frame_pointer;
  follow_pointer(&finder->flow, finder->binary, self.return_address,
                 1u << calling_convention.result, self.has_frame_pointer);
  self.writes = find_writes(&self);
  if (function)
    search_function(&self);
  return conclude(&self);
}
