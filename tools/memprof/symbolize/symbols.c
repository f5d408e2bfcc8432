#include "symbolize/symbols.h"

#include "profile/holders.h"
#include "support/progress.h"
#include "support/text.h"
#include "symbolize/debug_info.h"
#include "symbolize/globals.h"
#include "symbolize/names.h"

#include <string.h>

struct resolving {
  struct symbols *symbols;
  const struct profile *profile;
  struct locator *locator;
  GHashTable *names; // From a symbol in the current module to the first call that had it.
  size_t frames_done;
  bool lacks_libraries;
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
  if (!module)
    return g_intern_static_string("[unknown]");
  const char *path = module->path ?: located->binary ? located->binary->path : NULL;
  if (path && !strstr(path, "/.build-id/"))
    return printable_interned(path);
  return take_interned(module->is_program  ? g_strdup("[program]")
                       : *module->build_id ? g_strdup_printf("[build id %.12s]", module->build_id)
                                           : g_strdup_printf("[module %u]", module->number));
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

static char *tidy_relative_path(const char *path) {
  g_auto(GStrv) parts = g_strsplit(path, "/", 0);
  g_autoptr(GPtrArray) kept = g_ptr_array_new();
  for (char **part = parts; *part; part++) {
    if (g_str_equal(*part, "..") && kept->len && !g_str_equal(kept->pdata[kept->len - 1], ".."))
      g_ptr_array_set_size(kept, (int)kept->len - 1);
    else if (**part && !g_str_equal(*part, "."))
      g_ptr_array_add(kept, *part);
  }
  g_ptr_array_add(kept, NULL);
  return g_strjoinv("/", (char **)kept->pdata);
}

// Compilers write paths such as /usr/bin/../lib/gcc/../../include. A reproducible build has a
// relative folder too, which libdw has put in front of some of its files.
static const char *file_of(const struct source_call *source) {
  const char *file = source->file, *folder = source->folder ?: "";
  if (!file)
    return NULL;
  if (g_path_is_absolute(file) || g_path_is_absolute(folder))
    return take_interned(g_canonicalize_filename(file, g_path_is_absolute(file) ? "/" : folder));
  bool has_folder = g_str_has_prefix(file, folder) && file[strlen(folder)] == '/';
  g_autofree char *whole = g_build_filename(has_folder ? "" : folder, file, NULL);
  return take_interned(tidy_relative_path(whole));
}

static void add_calls(struct resolving *resolving, uint32_t frame, const char *label,
                      const GArray *sources) {
  struct symbols *symbols = resolving->symbols;
  symbols->calls_of_frame[frame] = (struct call_range){symbols->calls->len, sources->len};
  for (size_t index = 0; index < sources->len; index++) {
    const struct source_call *source = &g_array_index(sources, struct source_call, index);
    struct call call = {.file = file_of(source),
                        .module = label,
                        .line = MAX(source->line, 0),
                        .function_line = source->function_line,
                        .frame = frame,
                        .is_inlined = index + 1 < sources->len};
    if (source->symbol && *source->symbol)
      name_call(resolving, &call, source->symbol);
    else
      call.name = take_interned(g_strdup_printf("%s+0x%lx", base_name(label),
                                                profile_frame(resolving->profile, frame)->address));
    g_array_append_val(symbols->calls, call);
  }
}

static void resolve_module(struct resolving *resolving, const struct module *module,
                           const GArray *frames, const GArray *globals, GString *without_lines) {
  struct located located = module ? locator_find(resolving->locator, module) : (struct located){0};
  struct debug_info *info = located.binary ? debug_info_open(&located) : NULL;
  const char *label = label_of(module, &located);
  g_autoptr(GArray) sources = g_array_new(FALSE, TRUE, sizeof(struct source_call));
  g_array_set_size(sources, 1);
  for (size_t index = 0; index < frames->len; index++) {
    uint32_t frame = g_array_index(frames, uint32_t, index);
    uint64_t address = profile_frame(resolving->profile, frame)->address;
    if (info && module->has_file_offsets)
      address = elf_file_address_of_offset(located.binary, address);
    if (info)
      debug_info_lookup(info, address, sources);
    add_calls(resolving, frame, label, sources);
    progress_show("naming frames", resolving->frames_done++, resolving->profile->frames->len);
  }
  name_globals(resolving->profile, globals, &located, base_name(label),
               resolving->symbols->global_names);

  if (located.problem)
    g_ptr_array_add(resolving->symbols->notes, printable(located.problem));
  if (info && debug_info_gap(info))
    g_ptr_array_add(resolving->symbols->notes, printable(debug_info_gap(info)));
  if (located.problem && !info && !resolving->symbols->missing_file)
    resolving->symbols->missing_file = printable_interned(located.problem);
  resolving->lacks_libraries |= module && !module->path && !info && !located.problem;
  if (info && !located.debug && !elf_file_has_dwarf(located.binary) &&
      (module->is_program ||
       !(g_str_has_prefix(label, "/usr/lib") || g_str_has_prefix(label, "/lib"))))
    g_string_append_printf(without_lines, "%s%s", without_lines->len ? ", " : "", base_name(label));
  g_hash_table_remove_all(resolving->names);
  if (info)
    debug_info_close(info);
  located_clear(&located);
}

// A list of numbers for each module, and a last for none.
static GPtrArray *lists_by_module(const struct profile *profile) {
  GPtrArray *lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
  for (size_t number = 0; number <= profile->modules->len; number++)
    g_ptr_array_add(lists, g_array_new(FALSE, FALSE, sizeof(uint32_t)));
  return lists;
}

static void file_by_frame(GPtrArray *lists, const struct frame *frame, uint32_t number) {
  g_array_append_val(lists->pdata[frame->module ? frame->module->number : lists->len - 1], number);
}

bool symbols_resolve(struct symbols *symbols, const struct profile *profile,
                     const struct search_places *places, GError **error) {
  *symbols = (struct symbols){g_array_new(FALSE, FALSE, sizeof(struct call)),
                              g_new(struct call_range, profile->frames->len + 1),
                              g_new0(const char *, profile->holders->len + 1),
                              g_ptr_array_new_with_free_func(g_free), NULL};
  g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
  struct resolving resolving = {symbols, profile, locator_new(places, profile, error),
                                .names = names};
  if (!resolving.locator)
    return false;

  // One module at a time, so that only one module's DWARF is in memory.
  size_t count = profile->modules->len;
  g_autoptr(GPtrArray) by_module = lists_by_module(profile), globals = lists_by_module(profile);
  for (uint32_t frame = 0; frame < profile->frames->len; frame++)
    file_by_frame(by_module, profile_frame(profile, frame), frame);
  for (uint32_t number = 0; number < profile->holders->len; number++) {
    const struct holder_row *holder = profile_holder(profile, number);
    if (holder->kind == MEMPROF_HOLDER_GLOBAL && holder->subject)
      file_by_frame(globals, profile_frame(profile, holder->subject - 1), number);
  }
  g_autoptr(GString) without_lines = g_string_new(NULL);
  for (size_t number = 0; number <= count; number++)
    if (((GArray *)by_module->pdata[number])->len)
      resolve_module(&resolving, number < count ? profile->modules->pdata[number] : NULL,
                     by_module->pdata[number], globals->pdata[number], without_lines);
  if (without_lines->len)
    g_ptr_array_add(
        symbols->notes,
        g_strdup_printf("No debug information for %s. For names and lines, build with -g, "
                        "install the -dbgsym package, or give debug files with --search.",
                        without_lines->str));
  if (resolving.lacks_libraries)
    g_ptr_array_add(symbols->notes,
                    g_strdup("The profile does not name its libraries. For names in them, give "
                             "their folders with --search, such as /usr/lib/x86_64-linux-gnu."));
  progress_clear();
  locator_free(resolving.locator);
  return true;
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

static bool is_wanted_symbol(const char *symbol, const void *context) {
  const struct search *search = context;
  g_autofree char *name = short_name(symbol), *signature = full_name(symbol);
  return search->is_wanted(search->pattern, &(struct call){.name = name, .full_name = signature});
}

bool modules_have_function(const struct profile *profile, const struct search_places *places,
                           call_test *is_wanted, const char *pattern) {
  struct locator *locator = locator_new(places, profile, NULL);
  bool found = false;
  for (size_t number = 0; locator && !found && number < profile->modules->len; number++) {
    struct located located = locator_find(locator, profile->modules->pdata[number]);
    if (located.binary) {
      struct debug_info *info = debug_info_open(&located);
      found = debug_info_has_function(info, is_wanted_symbol, &(struct search){is_wanted, pattern});
      debug_info_close(info);
    }
    located_clear(&located);
  }
  g_clear_pointer(&locator, locator_free);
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

void note_unused_binaries(GPtrArray *notes, const struct search_places *places,
                          const struct profile *const *profiles, size_t count) {
  for (char **path = places->binaries; path && *path; path++) {
    g_autoptr(elf_file) file = elf_file_open(*path);
    bool used = !file;
    for (size_t index = 0; index < count && !used; index++)
      used = could_describe(file, profiles[index]);
    if (!used)
      g_ptr_array_add(notes,
                      g_strdup_printf("%s is not used: its build id %.12s is not in the profile.",
                                      printable_interned(*path), file->build_id));
  }
}
