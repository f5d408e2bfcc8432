#include "views/memory_limit.h"

#include "support/text.h"
#include "support/units.h"
#include "views/json_parts.h"

char *describe_memory_limit(const struct memprof_run *run) {
  if (!run->memory_limit)
    return NULL;
  GString *text = g_string_new(bytes_in_words(run->memory_limit).text);
  g_string_append_printf(text, "%s; its cgroup was seen to use %s",
                         run->memory_flags & MEMPROF_MEMORY_THROTTLE ? " (memory.high)" : "",
                         bytes_in_words(run->memory_used).text);
  if (run->runtime_memory)
    g_string_append_printf(
        text, ", %s of it for the profiler",
        bytes_in_words(saturating_add(run->runtime_memory, run->tool_memory)).text);
  return g_string_free(text, FALSE);
}

void note_memory_limit(GPtrArray *notes, const struct profile *profile) {
  const struct memprof_run *run = &profile->run;
  if (run->memory_flags & MEMPROF_MEMORY_SWITCHED && run->sample_interval)
    ADD_TEXT(notes, "%s",
             "A process came near its memory limit, so the profiler gave up its record of every "
             "block and switched to sampling. For exact figures and a leak scan, raise the limit.");
  if (!(run->memory_flags & MEMPROF_MEMORY_OOM_KILLED))
    return;
  g_autofree char *share =
      run->runtime_memory
          ? g_strdup_printf(
                " The profiler had %s of the limit of %s%s.",
                bytes_in_words(saturating_add(run->runtime_memory, run->tool_memory)).text,
                bytes_in_words(run->memory_limit).text,
                run->flags & MEMPROF_RUN_COUNTED_ACCESSES
                    ? "; a plain build under `memprof run` needs less"
                    : "")
          : NULL;
  ADD_TEXT(notes, "The kernel killed a process for lack of memory.%s", share ?: "");
}

json_t *json_memory_limit(const struct memprof_run *run) {
  if (!run->memory_limit)
    return json_null();
  return json_pack("{so ss so so so}", "bytes", json_amount(run->memory_limit), "kind",
                   run->memory_flags & MEMPROF_MEMORY_THROTTLE ? "high" : "max", "used",
                   json_amount(run->memory_used), "runtime",
                   run->runtime_memory ? json_amount(run->runtime_memory) : json_null(), "tool",
                   json_amount(run->tool_memory));
}
