#include "symbolize/lookup.h"

#include "profile/retainers.h"
#include "support/progress.h"
#include "symbolize/globals.h"
#include "symbolize/sections.h"

static const char *take_interned(char *text) {
  const char *interned = g_intern_string(text);
  g_free(text);
  return interned;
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

GPtrArray *keys_by_module(const struct profile *profile) {
  GPtrArray *lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
  for (size_t number = 0; number < profile->modules->len; number++)
    g_ptr_array_add(lists, g_array_new(FALSE, FALSE, sizeof(struct name_key)));
  FOR_EACH_IN(profile->frames, frame, frame) {
    if (frame->module)
      g_array_append_vals(lists->pdata[frame->module->number],
                          (&(struct name_key){frame->address, 0}), 1);
  }
  FOR_EACH_IN(profile->retainers, retainer, retainer) {
    const struct module *module = module_of_global(profile, retainer);
    if (module)
      g_array_append_vals(lists->pdata[module->number],
                          (struct name_key[]){key_of_global(retainer)}, 1);
  }
  return lists;
}

enum memprof_name_source worst_source(GHashTable *table, const struct module *module,
                                      const GArray *keys) {
  enum memprof_name_source worst = MEMPROF_NAMED_BY_DWARF;
  for (size_t index = 0; worst && index < keys->len; index++) {
    const struct naming *naming =
        symbol_table_find(table, module, g_array_index(keys, struct name_key, index));
    worst = MIN(worst, naming ? naming->source : 0);
  }
  return worst;
}

enum memprof_name_source source_of(const struct located *located) {
  const struct elf_file *file = located->debug ?: located->binary;
  return !file                                       ? 0
         : elf_file_has_dwarf(file)                  ? MEMPROF_NAMED_BY_DWARF
         : section_named(file->elf, NULL, ".symtab") ? MEMPROF_NAMED_BY_SYMBOLS
                                                     : MEMPROF_NAMED_BY_EXPORTS;
}

static void look_up_frame(struct debug_info *info, uint64_t address, GArray *sources,
                          GArray *calls) {
  debug_info_lookup(info, address, sources);
  FOR_EACH_IN(sources, source_call, source) {
    const struct named_call call = {
        source->symbol && *source->symbol ? g_intern_string(source->symbol) : NULL, file_of(source),
        MAX(source->line, 0), MAX(source->function_line, 0)};
    g_array_append_val(calls, call);
  }
}

void look_up_names(GHashTable *table, const struct module *module, const GArray *keys,
                   const struct located *located, struct debug_info *info) {
  g_autoptr(GArray) sources = g_array_new(FALSE, TRUE, sizeof(struct source_call)),
                    calls = g_array_new(FALSE, FALSE, sizeof(struct named_call));
  g_autoptr(globals) variables = NULL;
  const enum memprof_name_source best =
      debug_info_skips_dwarf(info) ? MEMPROF_NAMED_BY_SYMBOLS : source_of(located);
  for (size_t index = 0; index < keys->len; index++) {
    const struct name_key key = g_array_index(keys, struct name_key, index);
    const struct naming *known = symbol_table_find(table, module, key);
    if (known && known->source >= best)
      continue;
    g_array_set_size(calls, 0);
    if (key.span) {
      variables = variables ?: globals_of(located);
      g_array_append_vals(calls, &(struct named_call){.symbol = name_of_global(variables, key)}, 1);
    } else {
      look_up_frame(info,
                    module->has_file_offsets
                        ? elf_file_address_of_offset(located->binary, key.address)
                        : key.address,
                    sources, calls);
    }
    symbol_table_add(table, module, key,
                     debug_info_gap(info) ? MIN(best, MEMPROF_NAMED_BY_SOME_DWARF) : best, calls);
    progress_show("naming frames", index, keys->len);
  }
}
