#include "hints/configuration.h"

#include "analysis/sites/hints.h"
#include "hints/idle_rule.h"
#include "hints/profdata.h"
#include "hints/sampled_index.h"
#include "hints/sources.h"
#include "launch/cache.h"
#include "profile/inputs.h"
#include "views/metric_words.h"

#include <math.h>

// The compiler takes the lifetime threshold in whole seconds, and converts it to 32 bits of
// milliseconds. To allow fractions, the threshold and the profile's lifetimes are both multiplied
// by STRETCH, unless the result would pass LONGEST_LIFETIME seconds.
enum { OLDEST_CLANG = 19, STRETCH = 1000, LONGEST_LIFETIME = 4000000 };

// Older versions of llvm-profdata cannot read the YAML in which guards are added.
enum { OLDEST_CLANG_FOR_IDLE = 20 };

// Whether the hints are to come from idle memory, for lack of access counts.
static bool hints_by_idleness(const struct profile *profile) {
  return profile->idle.facts.status && !metric_is_in(profile, METRIC_COLD);
}

static const struct module *choose_module(const struct profile *profile, char **given,
                                          GError **error) {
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

static bool make_index(struct profile *profile, const struct module *module,
                       const struct hinted_build *build, GBytes *raw, const char *index,
                       const char *list, GError **error) {
  const struct compiler *compiler = build->compiler;
  const struct search_places *places = &build->options->places;
  g_autofree char *indexer = compiler_companion(compiler, "llvm-profdata");
  if (!indexer)
    return FAILURE(error,
                   "%s has no llvm-profdata beside it; install it, as with `apt install llvm-%d`",
                   *compiler->command, compiler->version);
  g_autoptr(owned_locator) locator = locator_new(places, profile, error);
  if (!locator)
    return false;
  struct located found = locator_find(locator, module);
  g_autofree char *binary = found.binary ? g_canonicalize_filename(found.binary->path, NULL) : NULL;
  const bool is_made =
      binary && list_sources(profile, module, places, binary, list, error) &&
      (hints_by_idleness(profile) ? make_sampled_index(indexer, profile, module, &found,
                                                       build->trusts_samples, index, error)
                                  : run_indexer(indexer, binary, raw, index, error));
  located_clear(&found);
  if (!binary)
    return FAILURE(
        error, "%s: %s; give the build that was profiled with --binary, or profile again",
        module->path,
        g_file_test(module->path, G_FILE_TEST_EXISTS) ? "rebuilt since, so the profile is stale"
                                                      : "missing");
  return is_made;
}

static void warn_of_little_gain(const struct hinted_build *build, const struct profile *profile,
                                const struct module *module) {
  struct outlook outlook = outlook_of(profile, NULL, module, build->options->cold_rule), proposed;
  if (is_worth_hinting(&outlook))
    return;
  if (propose_rule(profile, NULL, module, &outlook, &proposed))
    ADD_TEXT(build->warnings,
             "little is cold by these thresholds; for a run of this length, try --cold-lifetime %g "
             "--cold-density %g",
             proposed.rule.lifetime, proposed.rule.density);
  else
    ADD_TEXT(
        build->warnings,
        "expect no gain: little of this heap can be hinted cold; `memprof report --by cold` says "
        "why");
}

// Decides which stacks are cold by their idle samples, and warns of what limits the gain.
static void judge_by_idleness(const struct hinted_build *build, struct profile *profile) {
  const struct cold_rule rule = build->options->cold_rule;
  // The time of --idle takes the place of the compiler's default lifetime.
  const struct idle_verdicts verdicts = derive_coldness(
      profile, rule.lifetime == COMPILER_COLD_LIFETIME ? 0 : rule.lifetime, build->trusts_samples);
  if (rule.density != COMPILER_COLD_DENSITY)
    ADD_TEXT(build->warnings, "%s",
             "--cold-density does not apply, since the profile has no access counts");
  if (verdicts.unsure > verdicts.cold / 4)
    ADD_TEXT(build->warnings,
             "~%s more looks cold, but has too few samples to be hinted; lower --sample, or give "
             "more profiles",
             bytes_in_words(verdicts.unsure).text);
  else if (!is_worth_hinting(&(struct outlook){.heap = verdicts.heap, .movable = verdicts.cold}))
    ADD_TEXT(build->warnings, "%s",
             "expect no gain: little of this heap was idle for nearly all its life; the run should "
             "last several times as long as --idle");
}

// -optimize-existing-hot-cold-new is needed because, where ThinLTO clones a function, its `new`
// already has the hint "ambiguous".
static char *flags_for(const struct hinted_build *build, const char *index, struct cold_rule rule,
                       unsigned stretch) {
  const struct compiler *compiler = build->compiler;
  g_autofree char *linker = compiler_companion(compiler, "ld.lld");
  char density[G_ASCII_DTOSTR_BUF_SIZE];
  GString *flags = g_string_new(NULL);
  g_string_printf(flags,
                  "-gmlt\n-fdebug-info-for-profiling\n"
                  "-Xclang -fmemory-profile-use=%s\n"
                  "-mllvm -optimize-hot-cold-new\n"
                  "-mllvm -memprof-ave-lifetime-cold-threshold=%.0f\n"
                  "-mllvm -memprof-lifetime-access-density-cold-threshold=%s\n",
                  index, round(rule.lifetime * stretch),
                  g_ascii_dtostr(density, sizeof density, rule.density));
  const char *linking = compiler_link_only(compiler);
  if (build->library)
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
    ADD_TEXT(
        build->warnings,
        "ThinLTO will not clone by context without lld; install it, as with `apt install lld-%d`",
        compiler->version);
  return g_string_free(flags, FALSE);
}

static char *configure(const struct hinted_build *build, struct profile *profile, GError **error) {
  const struct compiler *compiler = build->compiler;
  const struct view_options *options = build->options;
  const char *library = build->library;
  const bool is_by_idleness = hints_by_idleness(profile);
  if (build->trusts_samples && !is_by_idleness)
    return FAILURE_WITH(NULL, error,
                        "--trust-samples is for a profile that was recorded with --idle");
  const int oldest = is_by_idleness ? OLDEST_CLANG_FOR_IDLE : OLDEST_CLANG;
  if (compiler->version < oldest)
    return FAILURE_WITH(NULL, error, "%s: too old; --use needs clang %d or later%s",
                        *compiler->command, oldest,
                        is_by_idleness ? " for a profile of idle memory" : "");
  const struct module *module = choose_module(profile, options->places.binaries, error);
  if (!module)
    return NULL;
  struct cold_rule rule = options->cold_rule;
  if (is_by_idleness) {
    judge_by_idleness(build, profile);
    rule = (struct cold_rule){COMPILER_COLD_DENSITY, COMPILER_COLD_LIFETIME};
  } else {
    warn_of_little_gain(build, profile, module);
  }
  const unsigned stretch = rule.lifetime * STRETCH <= LONGEST_LIFETIME ? STRETCH : 1;
  g_autoptr(GBytes) raw = stretched_profile(profile, stretch, error);
  if (!raw)
    return NULL;
  g_autofree char *checksum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, raw),
                  *inputs = g_strjoin("\n", checksum, module->build_id, compiler->resource_folder,
                                      build->trusts_samples ? "trusted" : NULL, NULL),
                  *indexed = cache_place(inputs, error);
  if (!indexed)
    return NULL;
  g_autofree char *index = g_build_filename(indexed, "memprof.profdata", NULL),
                  *list = g_build_filename(indexed, "sources", NULL);
  if (!g_file_test(index, G_FILE_TEST_EXISTS) &&
      !make_index(profile, module, build, raw, index, list, error))
    return NULL;
  size_t count;
  g_autofree char *changed = first_changed_source(list, &count);
  if (changed)
    ADD_TEXT(build->warnings,
             "the profile is stale: %s%s changed since the profiled build. A line that has moved "
             "within its function loses its hint; profile again",
             changed, count > 1 ? " and other sources have" : " has");
  g_autofree char *flags = flags_for(build, index, rule, stretch),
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

char *prepare_hinted_build(const struct hinted_build *build, char **paths, GError **error) {
  const struct cold_rule rule = build->options->cold_rule;
  if (!(rule.lifetime >= 0 && rule.lifetime <= LONGEST_LIFETIME && rule.density >= 0 &&
        isfinite(rule.density)))
    return FAILURE_WITH(NULL, error,
                        "--cold-lifetime is from 0 to %d, and --cold-density 0 or more",
                        LONGEST_LIFETIME);
  g_autoptr(owned_profile) profile = profile_load(
      paths, (struct sum_options){.wanted_processes = build->options->processes}, error);
  if (profile &&
      require_metric(profile, hints_by_idleness(profile) ? METRIC_IDLE : METRIC_COLD, error))
    return configure(build, profile, error);
  if (profile && !profile->idle.facts.status &&
      absence_of(profile, METRIC_COLD) == ABSENT_INSTRUMENTATION)
    ADD_TEXT(build->warnings, "%s",
             "to get hints from an ordinary build, record it with --sample BYTES --idle SECONDS");
  if (profile)
    g_prefix_error(error, "%s%s: ", paths[0], paths[1] ? " or another input" : "");
  return NULL;
}
