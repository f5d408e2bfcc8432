#include "symbolize/frame_typing.h"

#include "symbolize/names.h"
#include "symbolize/receivers.h"
#include "symbolize/sections.h"
#include "types/spelling.h"

// Finding the definition of a type that a unit only declares walks all units, at about 200 MB a
// second. Past this size that would slow the naming noticeably, so such a type has only its name.
enum { INDEXED_DWARF_LIMIT = 64 << 20 };

struct frame_typer {
  const struct elf_file *binary;
  struct debug_info *info;
  struct type_db *db;
  struct type_module *types;
  struct merged_code *merged;
  struct receiver_finder *receivers;
  GArray *calls, *scopes; // At the frame that is being examined.
};

struct frame_typer *frame_typer_new(const struct located *located, struct debug_info *info) {
  struct frame_typer *self = g_new(struct frame_typer, 1);
  *self = (struct frame_typer){located->binary, info, type_db_new(),
                               .calls = g_array_new(FALSE, FALSE, sizeof(struct source_call)),
                               .scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die))};
  self->types = type_db_add_module(self->db, debug_info_unit, info);
  self->merged = merged_code_new(located, info, self->types);
  self->receivers = receiver_finder_new(located->binary, info, self->types, self->merged);
  Elf *elf = (located->debug ?: located->binary)->elf;
  if (section_contents(section_named(elf, NULL, ".debug_info")).d_size > INDEXED_DWARF_LIMIT)
    type_module_forgo_index(self->types);
  return self;
}

void frame_typer_free(struct frame_typer *self) {
  receiver_finder_free(self->receivers);
  merged_code_free(self->merged);
  type_db_free(self->db);
  g_array_unref(self->calls);
  g_array_unref(self->scopes);
  g_free(self);
}

// Whether the functions that are inlined around an allocator and only pass on its result agree with
// it. They do not if gcc has folded the allocator with another type's.
static bool is_confirmed(struct frame_typer *self, size_t depth, const struct type *element) {
  static const char *const passing[] = {"allocate",         "_M_allocate",     "_M_get_node",
                                        "_M_allocate_node", "_M_allocate_map", NULL};
  while (++depth < self->scopes->len) {
    const char *symbol = g_array_index(self->calls, struct source_call, depth).symbol ?: "";
    if (!g_str_has_prefix(symbol, "std::") && !g_str_has_prefix(symbol, "_ZNS"))
      return true;
    Dwarf_Die *scope = &g_array_index(self->scopes, Dwarf_Die, depth);
    const struct type *pointer = g_strv_contains(passing, dwarf_diename(scope) ?: "")
                                     ? type_of_entity(self->types, scope)
                                     : NULL;
    if (!pointer || !type_target(pointer))
      return true;
    if (!types_are_same(type_target(pointer), element))
      return false;
  }
  return true;
}

// The type of the blocks of allocator<T>::allocate(), which is the call at `depth`. Without types
// in the DWARF, the function's symbol has the name of T.
static const struct block_type *allocated_type(struct frame_typer *self, size_t depth) {
  const struct type *pointer =
      depth < self->scopes->len
          ? type_of_entity(self->types, &g_array_index(self->scopes, Dwarf_Die, depth))
          : NULL;
  if (pointer && type_target(pointer))
    return is_confirmed(self, depth, type_target(pointer))
               ? type_as_block(type_target(pointer), true)
               : NULL;
  g_autofree char *signature =
      full_name(g_array_index(self->calls, struct source_call, depth).symbol);
  const char *start = strchr(signature, '<'), *end = g_strrstr(signature, ">::allocate");
  if (!start || end <= start + 1)
    return NULL;
  g_autofree char *argument = g_strndup(start + 1, (size_t)(end - start - 1));
  return name_as_block(type_spelling(argument), true);
}

// Whether a function allocates nothing but the characters of a string.
static bool makes_characters(const char *symbol) {
  static const char *const functions[] = {"strdup",        "__strdup",       "strndup", "__strndup",
                                          "__GI___strdup", "__GI___strndup", NULL};
  // The members of std::string, in libstdc++ and in libc++.
  return g_str_has_prefix(symbol, "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE") ||
         g_str_has_prefix(symbol,
                          "_ZNSt3__112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE") ||
         g_strv_contains(functions, symbol);
}

// Whether a function is the allocator itself, whose frame LLVM's runtime records too.
static bool is_allocation_function(const char *symbol) {
  static const char *const functions[] = {"malloc", "calloc", "realloc", NULL};
  const char *interceptor = strstr(symbol, "__interceptor_");
  return g_str_has_prefix(symbol, "_Znw") || g_str_has_prefix(symbol, "_Zna") ||
         g_strv_contains(functions, interceptor ? interceptor + strlen("__interceptor_") : symbol);
}

// The depth of the inlined call of a standard allocator at the frame, or -1 if there is none.
static int find_allocator(const struct frame_typer *self) {
  static const char *const allocators[] = {"std::__new_allocator<>::allocate",
                                           "__gnu_cxx::new_allocator<>::allocate",
                                           "std::allocator<>::allocate", NULL};
  for (guint depth = 0; depth < self->calls->len; depth++) {
    const char *symbol = g_array_index(self->calls, struct source_call, depth).symbol ?: "";
    g_autofree char *name =
        strstr(symbol, "8allocate") || strstr(symbol, "::allocate") ? short_name(symbol) : NULL;
    if (name && g_strv_contains(allocators, name))
      return (int)depth;
    if (!strstr(symbol, "__libcpp_")) // Only libc++ has helpers inside it.
      break;
  }
  return -1;
}

struct frame_type frame_typer_examine(struct frame_typer *self, uint64_t address) {
  debug_info_lookup(self->info, address, self->calls);
  debug_info_scopes(self->info, address, self->scopes);
  const char *symbol = g_array_index(self->calls, struct source_call, 0).symbol ?: "";
  if (makes_characters(symbol)) {
    const struct type_layout *character =
        layout_intern(&(struct type_layout){"char", 1, .alignment = 1});
    return (struct frame_type){block_type_of(MEMPROF_FORM_ARRAY, character, 0),
                               MEMPROF_FRAME_ALLOCATOR, true};
  }
  if (self->calls->len == 1 && is_allocation_function(symbol))
    return (struct frame_type){NULL, MEMPROF_FRAME_RETURNS, true};
  const bool is_folded = is_folded_function(self->merged, address);
  const int allocator = is_folded ? -1 : find_allocator(self);
  if (allocator >= 0)
    return (struct frame_type){allocated_type(self, (size_t)allocator), MEMPROF_FRAME_ALLOCATOR,
                               true};
  return find_receivers(self->receivers, address,
                        self->scopes->len && !is_folded
                            ? &g_array_index(self->scopes, Dwarf_Die, self->scopes->len - 1)
                            : NULL);
}

// A frame, after the frames of its parent.
struct node {
  uint32_t parent; // Its number plus 1, or 0 for an innermost frame.
  uint32_t frame;
};

struct stack_tops {
  const struct profile *profile;
  GHashTable *table;
  GArray *nodes;  // Each comes after its parent.
  uint8_t *state; // By frame.
  bool has_figures;
};

enum { UNSEEN, UNEXAMINED, PASSES, ENDS };

// The frame's state, which is taken from the symbol table on first use.
static uint8_t state_of(struct stack_tops *self, uint32_t number) {
  const struct frame *frame = profile_frame(self->profile, number);
  if (self->state[number] != UNSEEN)
    return self->state[number];
  const struct naming *naming =
      frame->module
          ? symbol_table_find(self->table, frame->module, (struct name_key){frame->address, 0})
          : NULL;
  return self->state[number] = !frame->module                           ? ENDS
                               : !naming || !naming->typing.is_examined ? UNEXAMINED
                               : passes_block_on(naming->typing)        ? PASSES
                                                                        : ENDS;
}

void stack_tops_renew(struct stack_tops *self) {
  const struct profile *profile = self->profile;
  struct index index = {0};
  g_array_set_size(self->nodes, 0);
  memset(self->state, UNSEEN, profile->frames->len);
  // A pool is told of its blocks, so no call of it returns one.
  for (uint32_t number = 0; number < profile->stacks->len && !profile->pool_name; number++) {
    const struct stack *stack = profile_stack(profile, number);
    const uint32_t *frames = profile_frames_of(profile, stack);
    const size_t depth = !self->has_figures || MEASURE(profile, number, mib.alloc_count)
                             ? MIN(stack->depth, TYPING_DEPTH)
                             : 0;
    struct node node = {0, 0};
    for (size_t place = 0; place < depth && state_of(self, frames[place]) != ENDS; place++) {
      node.frame = frames[place];
      node.parent = index_intern(&index, self->nodes, &node, sizeof node) + 1;
    }
  }
  index_clear(&index);
}

void stack_tops_refresh(struct stack_tops *self, const struct module *module) {
  for (uint32_t number = 0; number < self->profile->frames->len; number++)
    if (self->state[number] == UNEXAMINED &&
        profile_frame(self->profile, number)->module == module) {
      self->state[number] = UNSEEN;
      state_of(self, number);
    }
}

struct stack_tops *stack_tops_new(const struct profile *profile, GHashTable *table,
                                  bool has_figures) {
  struct stack_tops *self = g_new(struct stack_tops, 1);
  *self = (struct stack_tops){profile, table, g_array_new(FALSE, FALSE, sizeof(struct node)),
                              g_malloc(profile->frames->len + 1), has_figures};
  stack_tops_renew(self);
  return self;
}

void stack_tops_free(struct stack_tops *self) {
  g_array_unref(self->nodes);
  g_free(self->state);
  g_free(self);
}

// Examines the module's frames that a block may reach. Without a typer, only returns whether there
// are any.
static bool visit(struct stack_tops *self, const struct module *module, struct frame_typer *typer) {
  g_autofree bool *passes = g_new(bool, self->nodes->len + 1);
  passes[0] = true;
  for (size_t index = 0; index < self->nodes->len; index++) {
    const struct node node = g_array_index(self->nodes, struct node, index);
    const struct frame *frame = profile_frame(self->profile, node.frame);
    if (passes[node.parent] && frame->module == module && self->state[node.frame] == UNEXAMINED) {
      if (!typer)
        return true;
      const struct frame_type typing =
          frame_typer_examine(typer, module->has_file_offsets
                                         ? elf_file_address_of_offset(typer->binary, frame->address)
                                         : frame->address);
      symbol_table_set_type(self->table, module, frame->address, typing);
      self->state[node.frame] = passes_block_on(typing) ? PASSES : ENDS;
    }
    passes[index + 1] = passes[node.parent] && self->state[node.frame] != ENDS;
  }
  return false;
}

bool stack_tops_need(struct stack_tops *self, const struct module *module) {
  return visit(self, module, NULL);
}

void stack_tops_examine(struct stack_tops *self, const struct module *module,
                        struct frame_typer *typer) {
  visit(self, module, typer);
}
