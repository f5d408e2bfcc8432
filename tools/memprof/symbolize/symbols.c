#include "symbolize/symbols.h"

#include "arch/arch.h"
#include "profile/generated_code.h"
#include "profile/processes.h"
#include "support/progress.h"
#include "support/text.h"
#include "symbolize/frame_typing.h"
#include "symbolize/generated_names.h"
#include "symbolize/globals.h"
#include "symbolize/label_names.h"
#include "symbolize/lookup.h"
#include "symbolize/names.h"

#include <string.h>

// The state for one profile: malloc's heap or a pool.
struct resolving {
  struct symbols *symbols;
  const struct profile *profile;
  GPtrArray *keys;     // See keys_by_module().
  GHashTable *names;   // From a symbol to the first call that had it, plus 1.
  const char **labels; // By module.
  GString *without_lines;
  bool lacks_libraries;
  const struct module *module; // The one being named; NULL if this profile has no frame in it.
  unsigned carried;            // worst_source() of the names that the inputs have for it.
  struct stack_tops *tops;
};

const char *base_name(const char *path) {
  return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static const char *take_interned(char *text) {
  const char *interned = printable_interned(text);
  g_free(text);
  return interned;
}

static const char *label_of(const struct module *module, const struct located *located) {
  const char *path = module->path ?: located->binary ? located->binary->path : NULL;
  if (path && !strstr(path, "/.build-id/"))
    return printable_interned(path);
  return take_interned(module->is_program  ? g_strdup("[program]")
                       : *module->build_id ? g_strdup_printf("[build id %.12s]", module->build_id)
                                           : g_strdup_printf("[module %u]", module->number));
}

const char *module_name(const struct module *module, const char *label) {
  return module && module->started_as && *module->started_as ? module->started_as
                                                             : g_intern_string(base_name(label));
}

static void name_call(struct resolving *resolving, struct call *call, const char *symbol) {
  size_t earlier = GPOINTER_TO_SIZE(g_hash_table_lookup(resolving->names, symbol));
  if (earlier) {
    call->name = symbols_call(resolving->symbols, earlier - 1)->name;
    call->full_name = symbols_call(resolving->symbols, earlier - 1)->full_name;
    return;
  }
  call->name = take_interned(short_name(symbol));
  call->full_name = take_interned(full_name(symbol));
  g_hash_table_insert(resolving->names, (char *)symbol,
                      GSIZE_TO_POINTER(resolving->symbols->calls->len + 1));
}

static void add_calls(struct resolving *resolving, uint32_t number) {
  struct symbols *symbols = resolving->symbols;
  const struct frame *frame = profile_frame(resolving->profile, number);
  const struct process *process = process_of_frame(resolving->profile, number);
  const struct naming *naming =
      frame->module ? symbol_table_find(resolving->profile->symbol_table, frame->module,
                                        (struct name_key){frame->address, 0})
                    : NULL;
  const char *scope = scope_of_frame(resolving->profile, number);
  const char *label =
      frame->module ? resolving->labels[frame->module->number]
                    : g_intern_static_string(process || scope ? PROCESS_MODULE : UNKNOWN_MODULE);
  const uint32_t count = naming ? naming->count : 1;
  symbols->calls_of_frame[number] = (struct call_range){symbols->calls->len, count};
  for (size_t index = 0; index < count; index++) {
    const struct named_call named = naming ? naming->calls[index] : (struct named_call){0};
    struct call call = {.file = named.file ? printable_interned(named.file) : NULL,
                        .module = label,
                        .module_name = module_name(frame->module, label),
                        .line = named.line,
                        .function_line = named.function_line,
                        .frame = number,
                        .is_inlined = index + 1 < count};
    if (named.symbol && *named.symbol)
      name_call(resolving, &call, named.symbol);
    else if (scope)
      call.name = printable_interned(scope);
    else
      call.name =
          process ? process_label(process)
                  : take_interned(g_strdup_printf("%s+0x%lx", call.module_name, frame->address));
    g_array_append_val(symbols->calls, call);
  }
}

// Adds the one call of a frame that stands for a label.
static void add_label_call(struct symbols *symbols, uint32_t frame, struct label label) {
  const struct call call = {.name = label_name(label),
                            .full_name = type_name(label),
                            .module = g_intern_static_string(LABEL_MODULE),
                            .module_name = LABEL_MODULE,
                            .frame = frame,
                            .is_label = true};
  symbols->calls_of_frame[frame] = (struct call_range){symbols->calls->len, 1};
  g_array_append_val(symbols->calls, call);
}

// Adds the one call of a frame in generated code, if it has a name. Returns whether it has.
static bool add_generated_call(struct symbols *symbols, uint32_t number) {
  const struct frame *frame = profile_frame(symbols->profile, number);
  const char *name =
      frame->module ? NULL : generated_frame_name(symbols->profile->symbol_table, frame->address);
  if (!name)
    return false;
  struct call call = {.module = g_intern_static_string(GENERATED_MODULE),
                      .module_name = GENERATED_MODULE,
                      .frame = number};
  describe_generated_call(&call, name);
  symbols->calls_of_frame[number] = (struct call_range){symbols->calls->len, 1};
  g_array_append_val(symbols->calls, call);
  return symbols->has_generated_names = true;
}

static const char *global_name(const struct resolving *resolving, const struct retainer *retainer) {
  const struct module *module = module_of_global(resolving->profile, retainer);
  const struct naming *naming =
      module ? symbol_table_find(resolving->profile->symbol_table, module, key_of_global(retainer))
             : NULL;
  return naming && naming->calls->symbol
             ? printable_interned(naming->calls->symbol)
             : take_interned(g_strdup_printf(
                   "the global at %s+0x%lx",
                   module ? module_name(module, resolving->labels[module->number]) : UNKNOWN_MODULE,
                   retainer->address));
}

// Whether a library's missing debug information is not worth a note. A system library with most of
// the frames is worth one, since the program's work is there.
static bool is_minor_system_library(const struct resolving *resolving, const struct module *module,
                                    const char *label, size_t frames) {
  enum { MANY_FRAMES = 64 };
  return !module->is_program && frames <= MAX(MANY_FRAMES, resolving->profile->frames->len / 2) &&
         (g_str_has_prefix(label, "/usr/lib") || g_str_has_prefix(label, "/lib"));
}

// `*info` is opened if this profile is the first to need it.
static void name_module(struct resolving *resolving, const struct located *located,
                        struct debug_info **info) {
  const struct module *module = resolving->module;
  const GArray *keys = resolving->keys->pdata[module->number];
  const enum memprof_name_source carried = resolving->carried;
  GPtrArray *notes = resolving->symbols->notes;
  const char *label = resolving->labels[module->number] = label_of(module, located);
  if (source_of(located) > carried) {
    *info = *info ?: debug_info_open(located);
    look_up_names(resolving->profile->symbol_table, module, keys, located, *info);
    if (debug_info_gap(*info))
      g_ptr_array_add(notes, printable(debug_info_gap(*info)));
  }
  const enum memprof_name_source source = MAX(carried, source_of(located));
  if (located->problem && (!carried || source > carried))
    g_ptr_array_add(notes, printable(located->problem));
  if (located->problem && !source && !resolving->symbols->missing_file)
    resolving->symbols->missing_file = printable_interned(located->problem);
  resolving->lacks_libraries |= !module->path && !source && !located->problem;
  if (source && source < MEMPROF_NAMED_BY_SOME_DWARF &&
      !is_minor_system_library(resolving, module, label, keys->len))
    g_string_append_printf(resolving->without_lines, "%s%s",
                           resolving->without_lines->len ? ", " : "", module_name(module, label));
}

// Examines the module's frames for types, unless its files are worse than those that gave the
// names.
static void type_module(struct resolving *resolving, const struct located *located,
                        struct debug_info **info) {
  if (resolving->carried && source_of(located) > resolving->carried)
    stack_tops_renew(resolving->tops);
  if (!located->binary || source_of(located) < resolving->carried ||
      !stack_tops_need(resolving->tops, resolving->module))
    return;
  *info = *info ?: debug_info_open(located);
  g_autoptr(frame_typer) typer = frame_typer_new(located, *info);
  stack_tops_examine(resolving->tops, resolving->module, typer);
}

// Names a module's frames in all the profiles, so that its files are found and read once, and only
// one module's DWARF is in memory at a time.
static void resolve_module(struct resolving *all, size_t count, const struct module *module,
                           struct locator *locator, bool trusts_carried_names) {
  for (struct resolving *each = all; each < all + count; each++) {
    const struct module *own = profile_find_module(each->profile, module);
    const GArray *keys = own ? each->keys->pdata[own->number] : NULL;
    each->module = keys && keys->len && !each->labels[own->number] ? own : NULL;
    each->carried = each->module ? worst_source(each->profile->symbol_table, own, keys) : 0;
  }
  struct located located = {0};
  struct debug_info *info = NULL;
  bool has_searched = false;
  for (struct resolving *each = all; each < all + count; each++) {
    if (!each->module)
      continue;
    const bool is_enough =
        each->carried == MEMPROF_NAMED_BY_DWARF || (each->carried && trusts_carried_names);
    const bool lacks_types = !trusts_carried_names && stack_tops_need(each->tops, each->module);
    if ((!is_enough || lacks_types) && !has_searched)
      located = locator_find(locator, each->module), has_searched = true;
    name_module(each, is_enough ? &(struct located){0} : &located, &info);
    type_module(each, &located, &info);
  }
  g_clear_pointer(&info, debug_info_close);
  located_clear(&located);
}

static struct resolving begin_resolving(struct symbols *symbols) {
  const struct profile *profile = symbols->profile;
  symbols->calls = g_array_new(FALSE, FALSE, sizeof(struct call));
  symbols->calls_of_frame = g_new(struct call_range, profile->frames->len + 1);
  symbols->global_names = g_new0(const char *, profile->retainers->len + 1);
  symbols->notes = g_ptr_array_new_with_free_func(g_free);
  return (struct resolving){symbols,
                            profile,
                            keys_by_module(profile),
                            g_hash_table_new(NULL, NULL),
                            g_new0(const char *, profile->modules->len + 1),
                            .without_lines = g_string_new(NULL),
                            .tops = stack_tops_new(profile, profile->symbol_table, true)};
}

static void finish_resolving(struct resolving resolving) {
  struct symbols *symbols = resolving.symbols;
  const struct profile *profile = resolving.profile;
  g_autoptr(GString) without_lines = resolving.without_lines;
  for (uint32_t frame = 0; frame < profile->frames->len; frame++)
    if (label_of_frame(profile, frame))
      add_label_call(symbols, frame, *label_of_frame(profile, frame));
    else if (!add_generated_call(symbols, frame))
      add_calls(&resolving, frame);
  for (uint32_t number = 0; number < profile->retainers->len; number++)
    if (profile_retainer(profile, number)->kind == MEMPROF_HOLDER_GLOBAL &&
        profile_retainer(profile, number)->subject)
      symbols->global_names[number] = global_name(&resolving, profile_retainer(profile, number));
  if (without_lines->len)
    g_ptr_array_add(symbols->notes,
                    (char *)(symbols->without_lines = g_strdup_printf(
                                 "No debug information for %s. For names and lines, build with -g, "
                                 "install the -dbgsym package, or give debug files with --search.",
                                 without_lines->str)));
  if (resolving.lacks_libraries)
    g_ptr_array_add(symbols->notes,
                    g_strdup("The profile does not name its libraries. For names in them, give "
                             "their folders with --search, such as /usr/lib/" MP_PROCESSOR
                             "-linux-gnu."));
  g_ptr_array_unref(resolving.keys);
  g_hash_table_unref(resolving.names);
  g_free(resolving.labels);
  stack_tops_free(resolving.tops);
}

bool symbols_resolve(struct symbols *const *list, size_t count, const struct search_places *places,
                     GError **error) {
  g_autoptr(owned_locator) locator = locator_new(places, list[0]->profile, error);
  if (!locator)
    return false;
  g_autofree struct resolving *all = g_new(struct resolving, count);
  for (size_t index = 0; index < count; index++)
    all[index] = begin_resolving(list[index]);
  for (size_t index = 0; index < count; index++) {
    const GPtrArray *modules = list[index]->profile->modules;
    for (size_t number = 0; number < modules->len; number++)
      resolve_module(all + index, count - index, modules->pdata[number], locator,
                     places->trusts_carried_names);
    finish_resolving(all[index]);
  }
  progress_clear();
  return true;
}

void symbols_add_labels(struct symbols *symbols, uint32_t first_frame) {
  const struct profile *profile = symbols->profile;
  symbols->calls_of_frame =
      g_renew(struct call_range, symbols->calls_of_frame, profile->frames->len + 1);
  for (uint32_t frame = first_frame; frame < profile->frames->len; frame++)
    add_label_call(symbols, frame, *label_of_frame(profile, frame));
}

void symbols_clear(struct symbols *symbols) {
  g_clear_pointer(&symbols->calls, g_array_unref);
  g_clear_pointer(&symbols->calls_of_frame, g_free);
  g_clear_pointer(&symbols->global_names, g_free);
  g_clear_pointer(&symbols->notes, g_ptr_array_unref);
}

struct search {
  call_test *is_wanted;
  const char *pattern;
};

static bool is_wanted_symbol(const char *symbol, const char *file, const void *context) {
  const struct search *search = context;
  g_autofree char *name = short_name(symbol), *signature = full_name(symbol);
  return search->is_wanted(search->pattern,
                           &(struct call){.name = name, .full_name = signature, .file = file});
}

bool modules_have_function(const struct profile *profile, const struct search_places *places,
                           path_test *is_left_out, call_test *is_wanted, const char *pattern) {
  g_autoptr(owned_locator) locator = locator_new(places, profile, NULL);
  bool found = false;
  for (size_t number = 0; locator && !found && number < profile->modules->len; number++) {
    const struct module *module = profile->modules->pdata[number];
    if (is_left_out && is_left_out(module->path))
      continue;
    struct located located = locator_find(locator, module);
    if (located.binary) {
      struct debug_info *info = debug_info_open(&located);
      found = debug_info_has_function(info, is_wanted_symbol, &(struct search){is_wanted, pattern});
      debug_info_close(info);
    }
    located_clear(&located);
  }
  return found;
}

static bool could_describe(const struct elf_file *file, const struct profile *profile) {
  for (size_t number = 0; number < profile->modules->len; number++) {
    const struct module *module = profile->modules->pdata[number];
    if (module->has_file_offsets || g_str_equal(module->build_id, file->build_id))
      return true;
  }
  return false;
}

GPtrArray *find_unused_binaries(const struct search_places *places, const struct profile *profile,
                                const struct profile *baseline) {
  GPtrArray *unused = g_ptr_array_new_with_free_func((GDestroyNotify)elf_file_close);
  for (char **path = places->binaries; path && *path; path++) {
    g_autoptr(elf_file) file = elf_file_open(*path);
    if (file && !could_describe(file, profile) && !(baseline && could_describe(file, baseline)))
      g_ptr_array_add(unused, g_steal_pointer(&file));
  }
  return unused;
}
