#include "views/resident.h"

#include "support/text.h"
#include "symbolize/symbols.h"
#include "views/free_memory.h"
#include "views/metric_words.h"

enum { NAMES_SHOWN = 3 };

#define NAME(constant, name) #name,
const char *const resident_part_names[] = {MEMPROF_RESIDENT_PARTS(NAME)};

char *describe_parts(const struct memprof_picture *rss_sample, const char *about) {
  GString *text = g_string_new(NULL);
  for (struct memprof_picture rest = *rss_sample; mp_rss_sample_total(&rest);) {
    size_t largest = 0;
    for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
      largest = rest.parts[part] > rest.parts[largest] ? part : largest;
    g_string_append_printf(text, "%s%s %s%s", text->len ? ", " : "", resident_part_names[largest],
                           largest <= MEMPROF_IN_ALLOCATOR ? about : "",
                           bytes_in_words(rest.parts[largest]).text);
    rest.parts[largest] = 0;
  }
  return g_string_free(text, FALSE);
}

// The name of a mapped file. A program has the name by which it was started.
static const char *file_name(const struct profile *profile, const char *path) {
  for (size_t number = 0; number < profile->modules->len; number++) {
    const struct module *module = profile->modules->pdata[number];
    if (module->path && g_str_equal(base_name(module->path), base_name(path)))
      return module_name(module, path);
  }
  return base_name(path);
}

static void describe_named(GPtrArray *lines, const struct profile *profile,
                           enum memprof_resident_part part, const char *label) {
  g_autoptr(GString) text = g_string_new(NULL);
  for (size_t index = 0, shown = 0; index < profile->resident.named->len && shown < NAMES_SHOWN;
       index++) {
    const struct memprof_named *named =
        &g_array_index(profile->resident.named, struct memprof_named, index);
    if (named->part == part)
      g_string_append_printf(text, "%s %s %s", shown++ ? "," : "",
                             printable_interned(part == MEMPROF_IN_FILES
                                                    ? file_name(profile, named->name)
                                                    : named->name),
                             bytes_in_words(named->bytes).text);
  }
  if (text->len)
    ADD_TEXT(lines, "%s:%s", label, text->str);
}

GPtrArray *describe_resident(const struct profile *profile) {
  GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
  const struct memprof_picture *rss_sample = profile_rss_sample(profile);
  if (!rss_sample)
    return lines;
  const char *about = profile->run.sample_interval ? "~" : "";
  const bool is_at_inspection = rss_sample->flags & MEMPROF_PICTURE_AT_INSPECTION;
  g_autofree char *when =
      profile->run.process_count > 1 ? g_strdup("summed over the processes")
      : is_at_inspection
          ? g_strdup("when it was inspected")
          : g_strdup_printf("at its highest, at %s", time_in_words((double)rss_sample->time).text);
  if (is_inspected(profile))
    ADD_TEXT(lines, "%s%s %s", rss_sample->flags & MEMPROF_PICTURE_TOO_LOW ? "at least " : "",
             bytes_in_words(mp_rss_sample_total(rss_sample)).text, when);
  else
    ADD_TEXT(lines, "%s%s %s, besides the profiler's %s",
             rss_sample->flags & MEMPROF_PICTURE_TOO_LOW ? "at least " : "",
             bytes_in_words(mp_rss_sample_total(rss_sample)).text, when,
             bytes_in_words(rss_sample->parts[MEMPROF_IN_PROFILER]).text);
  g_ptr_array_add(lines, describe_parts(rss_sample, about));
  if (rss_sample->lazily_freed >= NOTABLE_RESIDENT)
    ADD_TEXT(
        lines,
        "%s of that is lazily freed (MADV_FREE), and the kernel takes it back when it needs to",
        bytes_in_words(rss_sample->lazily_freed).text);
  if (rss_sample->swapped >= NOTABLE_RESIDENT)
    ADD_TEXT(lines, "a further %s is swapped out", bytes_in_words(rss_sample->swapped).text);
  if (briefly_resident(rss_sample) > mp_rss_sample_total(rss_sample))
    ADD_TEXT(lines,
             is_at_inspection
                 ? "at its highest it was %s, by the kernel's count"
                 : "by the kernel's count it was briefly %s, in parts that are unknown",
             bytes_in_words(briefly_resident(rss_sample)).text);
  // An inspection does not know what sizes the blocks asked for.
  const bool has_large_heap = !is_inspected(profile) && rss_sample->live >= NOTABLE_RESIDENT;
  if (rss_sample->flags & MEMPROF_PICTURE_UNKNOWN_HEAP)
    ADD_TEXT(lines, "other includes the heap and the allocator, since not all blocks are known");
  else if (rss_sample->flags & MEMPROF_PICTURE_OUR_ALLOCATOR)
    ADD_TEXT(lines, "the allocator is the linked runtime's, so its slack is not the program's");
  else if (rss_sample->flags & MEMPROF_PICTURE_NO_ROUNDING && has_large_heap)
    ADD_TEXT(lines, "the allocator's size classes are unknown, so rounding counts as its slack");
  else if (has_large_heap)
    ADD_TEXT(lines, "live blocks asked for %s%s, and rounding to size classes makes that %s%s",
             about, bytes_in_words(rss_sample->live).text, about,
             bytes_in_words(saturating_add(rss_sample->live, rss_sample->rounding)).text);
  describe_named(lines, profile, MEMPROF_IN_FILES, "largest files");
  describe_named(lines, profile, MEMPROF_IN_MAPPINGS, "named mappings");
  describe_free_memory(lines, profile);
  return lines;
}
