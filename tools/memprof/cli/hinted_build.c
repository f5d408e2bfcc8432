#include "cli/hinted_build.h"

#include "analysis/sites/hints.h"
#include "cli/view_flags.h"
#include "launch/cache.h"
#include "profile/inputs.h"
#include "profile/writer.h"
#include "support/untrusted_path.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

// The compiler takes whole seconds, which it turns into 32 bits of milliseconds. So that a
// threshold can be a fraction, it and the profile's lifetimes are stretched, where there is room.
enum { OLDEST_CLANG = 19, STRETCH = 1000, LONGEST_LIFETIME = 4000000 };

static const struct module *choose_module(const struct profile *profile, GError **error) {
  char **given = view_options.places.binaries;
  g_autoptr(elf_file) file = given ? elf_file_open(*given) : NULL;
  if (given && (!file || given[1]))
    return FAILURE_WITH(NULL, error, "%s: --binary takes one program or library that can be read",
                        *given);
  const struct module *chosen = NULL;
  for (size_t index = 0; index < profile->modules->len; index++) {
    const struct module *module = profile->modules->pdata[index];
    if (file ? !*file->build_id || !g_str_equal(file->build_id, module->build_id)
             : !module->is_program || !module->path)
      continue;
    if (chosen)
      return FAILURE_WITH(NULL, error,
                          "the profiles are of several programs or builds, such as %s and %s; "
                          "choose one with --binary",
                          chosen->path, module->path);
    chosen = module;
  }
  return chosen  ? chosen
         : given ? FAILURE_WITH(
                       NULL, error,
                       "%s: not the build that was profiled; give that one, or profile this one",
                       *given)
                 : FAILURE_WITH(NULL, error,
                                "the profile does not name its program; give it with --binary");
}

static char *checksum_of(const char *path) {
  const int file = open_untrusted_path(AT_FDCWD, path, NULL);
  if (file < 0)
    return NULL;
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
  guchar piece[1 << 16];
  ssize_t size;
  while ((size = read(file, piece, sizeof piece)) > 0)
    g_checksum_update(checksum, piece, size);
  close(file);
  return size ? NULL : g_strdup(g_checksum_get_string(checksum));
}

// A line for each of the user's sources on a stack: its checksum, or "-" if it is newer than the
// binary, and its path. It outlasts the binary, which the hinted build often replaces.
static bool list_sources(const struct profile *profile, const struct module *module,
                         const char *binary, const char *list, GError **error) {
  struct symbols symbols;
  if (!symbols_resolve(&symbols, profile, &view_options.places, error))
    return false;
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  g_autoptr(GString) lines = g_string_new(NULL);
  GStatBuf built, source;
  for (size_t number = 0; number < symbols.calls->len; number++) {
    const struct call *call = symbols_call(&symbols, number);
    if (!call->file || profile_frame(profile, call->frame)->module != module ||
        origin_of(call, &symbols) != ORIGIN_USER || !g_hash_table_add(seen, (char *)call->file))
      continue;
    g_autofree char *checksum = checksum_of(call->file);
    if (checksum && !g_stat(call->file, &source) && !g_stat(binary, &built))
      g_string_append_printf(lines, "%s %s\n", source.st_mtime > built.st_mtime ? "-" : checksum,
                             call->file);
  }
  symbols_clear(&symbols);
  return cache_make_file(list, lines->str, error);
}

static void warn_of_changes(const char *list) {
  g_autofree char *text = NULL;
  g_auto(GStrv) lines =
      g_strsplit(g_file_get_contents(list, &text, NULL, NULL) ? text : "", "\n", 0);
  const char *first = NULL;
  size_t count = 0;
  for (char **line = lines; *line && strchr(*line, ' '); line++) {
    const char *path = strchr(*line, ' ') + 1;
    g_autofree char *checksum = checksum_of(path);
    if (checksum && !g_str_has_prefix(*line, checksum))
      first = first ?: path, count++;
  }
  if (count)
    tell("the profile is stale: %s%s changed since the profiled build. A line that has moved "
         "within its function loses its hint; profile again",
         first, count > 1 ? " and other sources have" : " has");
}

// llvm-profdata takes only a binary for x86, though it reads no more than its headers and its debug
// information. Any other goes in as a copy that claims to be one.
static bool disguise_if_needed(const char *binary, const char *copy, bool *is_disguised,
                               GError **error) {
  const Elf64_Half wanted = MP_MACHINE_FOR_LLVM;
  g_autoptr(GMappedFile) file = g_mapped_file_new(binary, FALSE, error);
  if (!file)
    return false;
  const size_t size = g_mapped_file_get_length(file);
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)g_mapped_file_get_contents(file);
  if (!(*is_disguised = size >= sizeof *header && header->e_machine != wanted))
    return true;
  g_autofree Elf64_Ehdr *changed = g_memdup2(header, size);
  changed->e_machine = wanted;
  return g_file_set_contents(copy, (const char *)changed, (gssize)size, error);
}

static bool run_indexer(const char *indexer, const char *binary, GBytes *raw, const char *index,
                        GError **error) {
  g_autofree char *input = g_strdup_printf("%s.%08x.profraw", index, g_random_int()),
                  *output = g_strconcat(input, ".part", NULL), *complaint = NULL,
                  *copy = g_strconcat(input, ".binary", NULL);
  bool is_disguised;
  if (!disguise_if_needed(binary, copy, &is_disguised, error))
    return false;
  const char *words[] = {indexer, "merge", input, "--profiled-binary", is_disguised ? copy : binary,
                         "-o",    output,  NULL};
  int status = 0;
  bool done = g_file_set_contents(input, g_bytes_get_data(raw, NULL), (gssize)g_bytes_get_size(raw),
                                  error) &&
              g_spawn_sync(NULL, (char **)words, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
                           &complaint, &status, error);
  if (done && (status || g_rename(output, index)))
    done = FAILURE(error, "%s failed on %s, which must have its debug information: %s", indexer,
                   binary, g_strdelimit(g_strstrip(complaint), "\n", ' '));
  unlink(input);
  unlink(copy);
  unlink(output);
  return done;
}

static bool make_index(const struct profile *profile, const struct module *module,
                       const struct compiler *compiler, GBytes *raw, const char *index,
                       const char *list, GError **error) {
  g_autofree char *indexer = compiler_companion(compiler, "llvm-profdata");
  if (!indexer)
    return FAILURE(error,
                   "%s has no llvm-profdata beside it; install it, as with `apt install llvm-%d`",
                   *compiler->command, compiler->version);
  struct locator *locator = locator_new(&view_options.places, profile, error);
  if (!locator)
    return false;
  struct located found = locator_find(locator, module);
  g_autofree char *binary = found.binary ? g_canonicalize_filename(found.binary->path, NULL) : NULL;
  located_clear(&found);
  locator_free(locator);
  if (!binary)
    return FAILURE(
        error, "%s: %s; give the build that was profiled with --binary, or profile again",
        module->path,
        g_file_test(module->path, G_FILE_TEST_EXISTS) ? "rebuilt since, so the profile is stale"
                                                      : "missing");
  return list_sources(profile, module, binary, list, error) &&
         run_indexer(indexer, binary, raw, index, error);
}

static void warn_of_little_gain(const struct profile *profile, const struct module *module) {
  struct outlook outlook = outlook_of(profile, NULL, module, view_options.cold_rule), proposed;
  if (is_worth_hinting(&outlook))
    return;
  if (propose_rule(profile, NULL, module, &outlook, &proposed))
    tell("little is cold by these thresholds; for a run of this length, try --cold-lifetime %g "
         "--cold-density %g",
         proposed.rule.lifetime, proposed.rule.density);
  else
    tell("expect no gain: little of this heap can be hinted cold; `memprof report --by cold` says "
         "why");
}

static GBytes *stretched(struct profile *profile, unsigned stretch, GError **error) {
  for (size_t number = 0; number < profile->stacks->len; number++) {
    struct measures measures = measure_table_get(&profile->measures, number);
    measures.mib.total_lifetime = MIN(measures.mib.total_lifetime, UINT64_MAX / stretch) * stretch;
    measure_table_set(&profile->measures, number, &measures);
  }
  char *bytes = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&bytes, &size);
  const bool written = stream && profile_write(stream, profile, error);
  if (stream && !fclose(stream) && written)
    return g_bytes_new_with_free_func(bytes, size, free, bytes);
  free(bytes);
  return *error ? NULL : FAILURE_WITH(NULL, error, "no memory is left to merge the profiles");
}

// Where ThinLTO clones a function, the `new` in it already has the hint for "ambiguous".
static char *flags_for(const struct compiler *compiler, const char *index, unsigned stretch,
                       bool has_library) {
  g_autofree char *linker = compiler_companion(compiler, "ld.lld");
  char density[G_ASCII_DTOSTR_BUF_SIZE];
  GString *flags = g_string_new(NULL);
  g_string_printf(flags,
                  "-gmlt\n-fdebug-info-for-profiling\n"
                  "-Xclang -fmemory-profile-use=%s\n"
                  "-mllvm -optimize-hot-cold-new\n"
                  "-mllvm -memprof-ave-lifetime-cold-threshold=%.0f\n"
                  "-mllvm -memprof-lifetime-access-density-cold-threshold=%s\n",
                  index, round(view_options.cold_rule.lifetime * stretch),
                  g_ascii_dtostr(density, sizeof density, view_options.cold_rule.density));
  const char *linking = compiler_link_only(compiler);
  if (has_library)
    g_string_append_printf(
        flags,
        "%s-Wl,-u,__memprof_hints_anchor,<CFGDIR>/libmemprof-hints.a,-ldl,-lpthread\n"
        "%s-Wl,--export-dynamic-symbol=_Zd?Pv*,--export-dynamic-symbol=*__hot_cold_t\n",
        linking, linking);
  if (linker)
    g_string_append_printf(flags,
                           "-fuse-ld=lld\n%s-Wl,-mllvm,-enable-memprof-context-disambiguation,-"
                           "mllvm,-supports-hot-cold-new,"
                           "-mllvm,-optimize-hot-cold-new,-mllvm,-optimize-existing-hot-cold-new\n",
                           linking);
  else
    tell("ThinLTO will not clone by context without lld; install it, as with `apt install lld-%d`",
         compiler->version);
  return g_string_free(flags, FALSE);
}

static char *configure(struct profile *profile, const struct compiler *compiler,
                       const char *library, GError **error) {
  if (compiler->version < OLDEST_CLANG)
    return FAILURE_WITH(NULL, error, "%s: too old; --use needs clang %d or later",
                        *compiler->command, OLDEST_CLANG);
  const struct module *module = choose_module(profile, error);
  if (!module)
    return NULL;
  warn_of_little_gain(profile, module);
  const unsigned stretch =
      view_options.cold_rule.lifetime * STRETCH <= LONGEST_LIFETIME ? STRETCH : 1;
  g_autoptr(GBytes) raw = stretched(profile, stretch, error);
  if (!raw)
    return NULL;
  g_autofree char *checksum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, raw),
                  *inputs =
                      g_strjoin("\n", checksum, module->build_id, compiler->resource_folder, NULL),
                  *indexed = cache_place(inputs, error);
  if (!indexed)
    return NULL;
  g_autofree char *index = g_build_filename(indexed, "memprof.profdata", NULL),
                  *list = g_build_filename(indexed, "sources", NULL);
  if (!g_file_test(index, G_FILE_TEST_EXISTS) &&
      !make_index(profile, module, compiler, raw, index, list, error))
    return NULL;
  warn_of_changes(list);
  g_autofree char *flags = flags_for(compiler, index, stretch, library),
                  *key = g_strconcat(flags, library, NULL), *place = cache_place(key, error);
  if (!place)
    return NULL;
  g_autofree char *link = g_build_filename(place, "libmemprof-hints.a", NULL),
                  *configuration = g_build_filename(place, "memprof.cfg", NULL);
  return (!library || cache_make_link(library, link, error)) &&
                 cache_make_file(configuration, flags, error)
             ? g_steal_pointer(&configuration)
             : NULL;
}

char *prepare_hinted_build(char **paths, const struct compiler *compiler, const char *library,
                           GError **error) {
  const struct cold_rule rule = view_options.cold_rule;
  if (!(rule.lifetime >= 0 && rule.lifetime <= LONGEST_LIFETIME && rule.density >= 0 &&
        isfinite(rule.density)))
    return FAILURE_WITH(NULL, error,
                        "--cold-lifetime is from 0 to %d, and --cold-density 0 or more",
                        LONGEST_LIFETIME);
  struct profile *profile =
      profile_load(paths, (struct load_options){.wanted_processes = view_options.processes}, error);
  char *configuration = NULL;
  if (profile && metric_is_in(profile, METRIC_COLD, error))
    configuration = configure(profile, compiler, library, error);
  else if (profile)
    g_prefix_error(error, "%s%s: ", paths[0], paths[1] ? " or another input" : "");
  profile_free(profile);
  return configuration;
}
