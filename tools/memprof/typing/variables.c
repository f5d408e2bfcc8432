#include "typing/variables.h"

#include "support/text.h"
#include "types/spelling.h"
#include "typing/unwinder.h"

#include <dwarf.h>

// The threads share the frames equally, so that one runaway recursion leaves some for the others.
enum { FRAME_LIMIT = 1 << 18, VARIABLE_LIMIT = 1 << 20, NESTING_LIMIT = 100 };
enum { WORD = sizeof(uint64_t) };

// An expression, with the attribute that has it.
struct location {
  Dwarf_Attribute attribute;
  Dwarf_Op *ops;
  size_t count;
};

// A variable that is live at some instruction.
struct local {
  struct location location;
  const struct type *type;
  const char *name;
  bool is_parameter;
};

// What the DWARF says about one instruction.
struct code_point {
  struct location frame_base;
  GArray *locals;
};

struct listing {
  const struct typer *typer;
  struct object_reader *reader;
  GArray *variables;
  GHashTable *points; // Of code_point, by address in the process.
  size_t frames_left;
};

static void add_variable(struct listing *self, struct variable variable) {
  if (variable.address && self->variables->len < VARIABLE_LIMIT)
    g_array_append_val(self->variables, variable);
}

// Finds the expression that holds at `pc`. Returns false if there is none.
static bool find_location(Dwarf_Die *entry, unsigned name, uint64_t pc, struct location *found) {
  return dwarf_attr(entry, name, &found->attribute) &&
         dwarf_getlocation_addr(&found->attribute, pc, &found->ops, &found->count, 1) == 1;
}

// The variable's type, or NULL if it can hold no pointer.
static const struct type *type_with_pointers(const struct typed_module *module, Dwarf_Die *entry) {
  const struct type *type = type_of_entity(module->types, entry);
  return type && type->size && !type->is_pointer_free ? type : NULL;
}

static const char *name_of(Dwarf_Die *entry) { return dwarf_diename(entry) ?: "(unnamed)"; }

// Adds the module's globals, or with `thread_storage` its thread-local variables.
static void add_globals(struct listing *self, const struct typed_module *module,
                        uint64_t thread_storage) {
  FOR_EACH_IN(module->globals, global, global) {
    Dwarf_Die entry = global->entry;
    struct location at;
    if (global->is_thread_local != (thread_storage != 0) ||
        !find_location(&entry, DW_AT_location, 0, &at))
      continue;
    const struct expression_context context = {self->reader, .bias = module->bias,
                                               .thread_storage = thread_storage,
                                               .attribute = &at.attribute};
    const struct place place = evaluate_expression(&context, at.ops, at.count);
    const struct image_region *region = image_region_at(&self->reader->guarded, place.value);
    if (place.kind == PLACE_VALUE || (region && !region->is_writable))
      continue; // A constant points to no block.
    const struct type *type = type_with_pointers(module, &entry);
    if (type)
      add_variable(self, (struct variable){locate_object(&context, at.ops, at.count, type->size),
                                           type, printable_interned(name_of(&entry))});
  }
}

// How to find a module's thread-local variables in any thread. All zeros if that is not known.
struct storage_rule {
  uint64_t number; // In the dynamic thread vector (DTV).
  uint64_t offset; // Or else from the thread pointer.
};

static bool program_has_thread_storage(const struct typer *typer) {
  GElf_Phdr segment;
  FOR_EACH_IN(typer->modules, typed_module, module) {
    if (module->is_program)
      return elf_file_find_header(module->files->binary, PT_TLS, &segment);
  }
  return true;
}

// Reads the rule from what the loader has written for a relocation that names no symbol, or one
// that the module defines.
static struct storage_rule rule_of_relocation(struct listing *self,
                                              const struct typed_module *module,
                                              const GElf_Rela *relocation, Elf_Data *symbols) {
  const struct frame_layout *layout = self->typer->layout;
  const uint64_t kind = GELF_R_TYPE(relocation->r_info), index = GELF_R_SYM(relocation->r_info);
  GElf_Sym symbol = {0};
  if ((kind != layout->module_relocation && kind != layout->offset_relocation) ||
      (index && (!gelf_getsym(symbols, (int)index, &symbol) || symbol.st_shndx == SHN_UNDEF)))
    return (struct storage_rule){0, 0};
  const uint64_t word = read_word(self->reader, module->bias + relocation->r_offset);
  if (kind == layout->module_relocation) // The program may have overridden the symbol.
    return (struct storage_rule){word == 1 && program_has_thread_storage(self->typer) ? 0 : word,
                                 0};
  return (struct storage_rule){0, word - symbol.st_value - (uint64_t)relocation->r_addend};
}

// A program with such variables has number 1.
static struct storage_rule find_storage_rule(struct listing *self,
                                             const struct typed_module *module) {
  Elf *elf = module->files->binary->elf;
  struct storage_rule rule = {0, 0};
  GElf_Phdr segment;
  if (!elf_file_find_header(module->files->binary, PT_TLS, &segment))
    return rule;
  rule.number = module->is_program;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    GElf_Shdr header;
    GElf_Rela relocation;
    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
      continue;
    Elf_Data *table = elf_getdata(section, NULL),
             *symbols = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
    for (int index = 0; !rule.number && !rule.offset && gelf_getrela(table, index, &relocation);
         index++)
      rule = rule_of_relocation(self, module, &relocation, symbols);
  }
  return rule;
}

// Returns 0 if the thread has no such variables yet. A DTV has entries of two words, and the one
// before its start has its length.
static uint64_t storage_of_thread(struct listing *self, struct storage_rule rule,
                                  uint64_t pointer) {
  enum { ENTRY = 2 * WORD };
  if (!pointer || !rule.number)
    return pointer && rule.offset ? pointer + rule.offset : 0;
  const uint64_t table = read_pointer(self->reader, pointer + self->typer->layout->dtv_offset);
  const uint64_t start = rule.number <= read_word(self->reader, table - ENTRY)
                             ? read_word(self->reader, table + rule.number * ENTRY)
                             : 0;
  return start == UINT64_MAX ? 0 : mp_untagged(start);
}

// One function, inlined or not, at one instruction.
struct activation {
  const struct typed_module *module;
  uint64_t pc;
  const char *function;
  int line;
  bool has_base_address; // Lists of addresses need it, and a split unit lacks it.
};

// A variable in memory has its location throughout its scope, even before it is initialised. On the
// line of the declaration only a struct counts, since its containers can be checked.
static bool is_past_declaration(const struct activation *call, Dwarf_Die *entry,
                                const struct type *type) {
  int line;
  return !dwarf_decl_line(entry, &line) && call->line >= line + (type->kind != TYPE_STRUCT);
}

// Adds the variable or parameter to `locals`, if it is live.
static void add_if_live(const struct activation *call, Dwarf_Die *entry, GArray *locals) {
  struct local local = {.is_parameter = dwarf_tag(entry) == DW_TAG_formal_parameter};
  Dwarf_Block block;
  if (!find_location(entry, DW_AT_location, call->pc, &local.location) || !local.location.count)
    return;
  const bool is_list = dwarf_formblock(&local.location.attribute, &block);
  const uint8_t first = local.location.ops->atom; // A static variable is among the globals.
  if ((is_list ? !call->has_base_address : first == DW_OP_addr || first == DW_OP_addrx) ||
      !(local.type = type_with_pointers(call->module, entry)) ||
      (!is_list && !local.is_parameter && !is_past_declaration(call, entry, local.type)))
    return;
  g_autofree char *name = g_strdup_printf("%s in %s()", name_of(entry), call->function);
  local.name = printable_interned(name);
  g_array_append_val(locals, local);
}

// Adds the live variables of a function or block, without those of the calls inlined into it.
static void add_scope(const struct activation *call, Dwarf_Die *scope, GArray *locals,
                      int nesting) {
  Dwarf_Die entry;
  for (int status = nesting < NESTING_LIMIT ? dwarf_child(scope, &entry) : 1; !status;
       status = dwarf_siblingof(&entry, &entry)) {
    const int tag = dwarf_tag(&entry);
    if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
      add_if_live(call, &entry, locals);
    else if (tag == DW_TAG_lexical_block && dwarf_haspc(&entry, call->pc) == 1 &&
             (call->has_base_address || !dwarf_hasattr(&entry, DW_AT_ranges)))
      add_scope(call, &entry, locals, nesting + 1);
  }
}

// Reads which variables are live at an instruction, those of the outermost function first.
static struct code_point *read_code_point(const struct typed_module *module, uint64_t pc) {
  struct code_point *point = g_new0(struct code_point, 1);
  point->locals = g_array_new(FALSE, FALSE, sizeof(struct local));
  g_autoptr(GArray) scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die)),
                    calls = g_array_new(FALSE, FALSE, sizeof(struct source_call));
  debug_info_scopes(module->info, pc, scopes);
  debug_info_lookup(module->info, pc, calls);
  for (size_t index = MIN(scopes->len, calls->len); index--;) {
    Dwarf_Die *function = &g_array_index(scopes, Dwarf_Die, index), unit;
    if (index == scopes->len - 1 &&
        !find_location(function, DW_AT_frame_base, pc, &point->frame_base))
      point->frame_base.count = 0;
    const struct activation call = {
        module, pc, without_template_arguments(printable_interned(name_of(function))),
        g_array_index(calls, struct source_call, index).line,
        dwarf_diecu(function, &unit, NULL, NULL) && dwarf_hasattr(&unit, DW_AT_low_pc)};
    add_scope(&call, function, point->locals, 0);
  }
  return point;
}

static void free_code_point(void *point) {
  g_array_unref(((struct code_point *)point)->locals);
  g_free(point);
}

// Adds the struct that a parameter points to, if it lies in a caller's frame. That finds
// temporaries, and objects whose constructor is running.
static void add_callers_object(struct listing *self, const struct stack_frame *frame,
                               struct variable parameter) {
  const uint64_t address = read_pointer(self->reader, parameter.address);
  const struct image_region_details *stack = memory_region_at(self->reader->memory, frame->cfa);
  if (!stack || stack->part != MEMPROF_IN_STACKS || address < frame->cfa ||
      !mp_range_holds(stack->region.range, address))
    return;
  const struct type *target = type_target(parameter.type);
  if (target && target->kind == TYPE_STRUCT && !target->is_pointer_free && target->size)
    add_variable(self, (struct variable){address, target, parameter.name});
}

// Implements frame_visitor.
static bool add_frame(void *context, const struct stack_frame *frame) {
  struct listing *self = context;
  const struct typed_module *module = frame->module;
  if (!module->info)
    return --self->frames_left;
  void *key = (void *)(frame->pc + module->bias);
  struct code_point *point = g_hash_table_lookup(self->points, key);
  if (!point)
    g_hash_table_insert(self->points, key, point = read_code_point(module, frame->pc));
  struct expression_context values = {self->reader, &frame->registers, module->bias,
                                      .cfa = frame->cfa};
  values.frame_base =
      evaluate_expression(&values, point->frame_base.ops, point->frame_base.count).value;
  for (size_t index = 0; index < point->locals->len; index++) {
    struct local *local = &g_array_index(point->locals, struct local, index);
    values.attribute = &local->location.attribute;
    const struct variable variable = {
        locate_object(&values, local->location.ops, local->location.count, local->type->size),
        local->type, local->name};
    add_variable(self, variable);
    if (variable.address && local->is_parameter && local->type->kind == TYPE_POINTER)
      add_callers_object(self, frame, variable);
  }
  return --self->frames_left && self->variables->len < VARIABLE_LIMIT;
}

static int compare_variables(const void *first, const void *second) {
  const struct variable *left = first, *right = second;
  return left->address != right->address
             ? (left->address > right->address) - (left->address < right->address)
             : (left->type->size < right->type->size) - (left->type->size > right->type->size);
}

// Sorts the variables, and removes each that lies inside another. The sort is stable, and of equal
// ones the last stays. So a frame's own variable replaces a callee's parameter that points to it.
static void remove_nested(GArray *variables) {
  g_array_sort(variables, compare_variables);
  struct variable *all = (struct variable *)variables->data;
  size_t last = 0;
  for (size_t index = 1; index < variables->len; index++)
    if (!compare_variables(&all[index], &all[last]))
      all[last] = all[index];
    else if (all[index].address - all[last].address >= all[last].type->size)
      all[++last] = all[index];
  g_array_set_size(variables, MIN(variables->len, (guint)last + 1));
}

GArray *variables_find(const struct typer *typer, struct object_reader *reader,
                       const struct mp_list *threads, const struct mp_list *registers) {
  g_autoptr(GHashTable) points = g_hash_table_new_full(NULL, NULL, NULL, free_code_point);
  struct listing self = {typer, reader, g_array_new(FALSE, FALSE, sizeof(struct variable)), points,
                         0};
  const struct mp_stopped_thread *all = threads->items;
  const size_t count = typer->layout && typer_has_dwarf(typer) ? threads->count : 0;
  FOR_EACH_IN(typer->modules, typed_module, module) {
    if (!module->info)
      continue;
    add_globals(&self, module, 0);
    const struct storage_rule rule =
        count ? find_storage_rule(&self, module) : (struct storage_rule){0, 0};
    for (size_t index = 0; index < count; index++) {
      const uint64_t storage = storage_of_thread(&self, rule, all[index].pointer);
      if (storage)
        add_globals(&self, module, storage);
    }
  }
  for (size_t index = 0; index < count; index++) {
    self.frames_left = FRAME_LIMIT / count + 1;
    unwind_thread(typer, reader, &all[index], registers, add_frame, &self);
  }
  remove_nested(self.variables);
  return self.variables;
}
