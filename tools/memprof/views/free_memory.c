#include "views/free_memory.h"

#include "analysis/remedies.h"
#include "profile/labels.h"
#include "profile/resident.h"
#include "support/text.h"
#include "views/json_parts.h"

#define ALLOCATOR_NAME(constant, name) #name,
static const char *const allocator_names[] = {MEMPROF_ALLOCATORS(ALLOCATOR_NAME)};

// The call or the environment variables for each remedy. mimalloc renamed its option in 2.1, and
// 4096 is jemalloc's MALLCTL_ARENAS_ALL.
static const char *const actions[MEMPROF_ALLOCATOR_COUNT][REMEDY_KINDS] = {
    [MEMPROF_GLIBC] =
        {[REMEDY_TRIM] = "malloc_trim(0)",
         [REMEDY_RETURN_AT_ONCE] =
             "GLIBC_TUNABLES=glibc.malloc.trim_threshold=131072:glibc.malloc.mxfast=0",
         [REMEDY_ONE_ARENA] = "MALLOC_ARENA_MAX=1"},
    [MEMPROF_TCMALLOC] = {[REMEDY_TRIM] = "MallocExtension_ReleaseFreeMemory()",
                          [REMEDY_RETURN_AT_ONCE] = "TCMALLOC_AGGRESSIVE_DECOMMIT=true"},
    [MEMPROF_JEMALLOC] = {[REMEDY_TRIM] = "mallctl(\"arena.4096.purge\", NULL, NULL, NULL, 0)",
                          [REMEDY_RETURN_AT_ONCE] = "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0",
                          [REMEDY_BACKGROUND_THREAD] = "MALLOC_CONF=background_thread:true"},
    [MEMPROF_MIMALLOC] = {[REMEDY_RETURN_AT_ONCE] =
                              "MIMALLOC_PURGE_DELAY=0 MIMALLOC_DECOMMIT_DELAY=0"}};

// Appends the line for one remedy.
static void describe_remedy(GPtrArray *lines, const char *action, const struct remedy *remedy) {
  static const char *const endings[REMEDY_KINDS] = {
      [REMEDY_TRIM] = "",
      [REMEDY_RETURN_AT_ONCE] = ", at some cost in speed",
      [REMEDY_BACKGROUND_THREAD] = " within about half a minute"};
  if (remedy->kind == REMEDY_ONE_ARENA)
    ADD_TEXT(
        lines,
        "%s helps if threads need their memory at different times, but makes them share a lock",
        action);
  else
    ADD_TEXT(lines, "%s%s would return %s %s%s", remedy->kind == REMEDY_TRIM ? "calling " : "",
             action, remedy->is_lower_bound ? "at least" : "about",
             bytes_in_words(remedy->bytes).text, endings[remedy->kind]);
}

// Says when, or in which processes, a row was measured.
static struct words occasion_of(const struct profile *profile,
                                const struct memprof_free_memory *row) {
  if (profile->run.process_count > 1)
    return words_of(", in %lu of the processes", row->process_count);
  return profile->resident.highest.flags & MEMPROF_PICTURE_AT_INSPECTION
             ? words_of("%s", "")
             : words_of(", at %s", time_in_words((double)row->time).text);
}

// Appends the lines for one allocator.
static void describe_allocator(GPtrArray *lines, const struct profile *profile,
                               const struct memprof_free_memory *row, struct remedies remedies) {
  const struct words arenas =
      row->arenas ? words_of(" in %s", count_of(row->arenas, "arena").text) : words_of("%s", "");
  const uint64_t bytes = saturating_add(row->returnable, row->in_tops);
  ADD_TEXT(lines, "%s kept %s%s of free pages resident%s%s%s", allocator_names[row->allocator],
           row->unwalked > bytes / 10 ? "at least " : "", bytes_in_words(bytes).text, arenas.text,
           occasion_of(profile, row).text,
           remedies.count || row->unwalked > bytes / 10 ? "" : ", so a trim would gain little");
  for (const struct remedy *remedy = remedies.list; remedy < remedies.list + remedies.count;
       remedy++)
    describe_remedy(lines, actions[row->allocator][remedy->kind], remedy);
}

void describe_free_memory(GPtrArray *lines, const struct profile *profile) {
  const bool has_slack = notable_slack(&profile->resident.highest);
  bool is_measured = false;
  for (size_t index = 0; index < MEMPROF_ALLOCATOR_COUNT; index++) {
    const struct memprof_free_memory *row = &profile->resident.free_memory[index];
    const struct remedies remedies = find_remedies(profile, row);
    is_measured |= row->process_count != 0;
    if (row->process_count && (has_slack || remedies.count))
      describe_allocator(lines, profile, row, remedies);
  }
  if (has_slack && !is_measured &&
      !(profile->resident.highest.flags & MEMPROF_PICTURE_AT_INSPECTION))
    ADD_TEXT(
        lines,
        "what a trim of the allocator would return was not measured; `memprof inspect PID` tells");
}

// The remedies for one row.
static json_t *json_remedies(const struct profile *profile, const struct memprof_free_memory *row) {
#define REMEDY_NAME(constant, name) #name,
  static const char *const names[] = {REMEDIES(REMEDY_NAME)};
  const struct remedies remedies = find_remedies(profile, row);
  json_t *array = json_array();
  for (const struct remedy *remedy = remedies.list; remedy < remedies.list + remedies.count;
       remedy++)
    json_array_append_new(array, json_pack("{ss ss so? sb}", "kind", names[remedy->kind], "action",
                                           actions[row->allocator][remedy->kind], "bytes",
                                           remedy->bytes ? json_amount(remedy->bytes) : NULL,
                                           "lower_bound", remedy->bytes && remedy->is_lower_bound));
  return array;
}

json_t *json_free_memory(const struct profile *profile) {
  const bool has_time = profile->run.process_count == 1 && !is_inspected(profile);
  json_t *array = NULL;
  for (size_t index = 0; index < MEMPROF_ALLOCATOR_COUNT; index++) {
    const struct memprof_free_memory *row = &profile->resident.free_memory[index];
    if (!row->process_count)
      continue;
    array = array ?: json_array();
    json_array_append_new(
        array,
        json_pack("{ss so so? so? so so so so}", "allocator", allocator_names[index], "processes",
                  json_amount(row->process_count), "time_ms",
                  has_time ? json_amount(row->time) : NULL, "arenas",
                  row->arenas ? json_amount(row->arenas) : NULL, "returnable",
                  json_amount(row->returnable), "in_tops", json_amount(row->in_tops), "unwalked",
                  json_amount(row->unwalked), "remedies", json_remedies(profile, row)));
  }
  return array ?: json_null();
}
