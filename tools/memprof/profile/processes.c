#include "profile/processes.h"

#include "format/raw_writer.h"
#include "support/text.h"

static char *quote_command(struct byte_range command) {
  static const char harmless[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=/.,:@%";
  GString *text = g_string_new(NULL);
  for (size_t at = 0; at < command.size; at += strlen((const char *)command.start + at) + 1) {
    const char *word = (const char *)command.start + at;
    g_autofree char *quoted = *word && !word[strspn(word, harmless)] ? NULL : g_shell_quote(word);
    g_string_append_printf(text, "%s%s", at ? " " : "", quoted ?: word);
  }
  return g_string_free(text, !command.size);
}

static const char *first_argument(const struct raw_parts *parts) {
  return parts->command.size ? (const char *)parts->command.start : "";
}

// The title that the process gave itself, or NULL. If it was attached to or inspected, its command
// may already be that title, such as "sshd: me@pts/0", whose last part is no program's name.
static char *title_of(const struct raw_parts *parts) {
  g_autofree char *title = g_strchomp(g_strndup(parts->run.title, sizeof parts->run.title - 1));
  const bool is_whole_command =
      strchr(title, ' ') &&
      (parts->run.flags & MEMPROF_RUN_ATTACHED || (parts->inspection.count && strchr(title, ':')));
  return *title && (is_whole_command || !g_str_has_prefix(first_argument(parts), title))
             ? g_steal_pointer(&title)
             : NULL;
}

char *program_of(const struct raw_parts *parts) {
  return *first_argument(parts) ? g_path_get_basename(first_argument(parts))
                                : g_strdup("(unknown)");
}

uint64_t start_of_pause(uint64_t before, uint64_t next, uint64_t duration) {
  enum { LEAST_SPACING = 4, MOMENTS_PER_RUN = 100, LEAST_PAUSE = 40, PAUSES_PER_RUN = 40 };
  return next - before > MAX(LEAST_PAUSE, MAX(duration, next) / PAUSES_PER_RUN)
             ? before + MAX(LEAST_SPACING, before / MOMENTS_PER_RUN)
             : 0;
}

static GArray *points_of(const struct raw_parts *parts) {
  GArray *points = g_array_new(FALSE, FALSE, sizeof(struct timeline_point));
  for (uint64_t row = 0, time = 0; row < parts->timeline.count; row++) {
    struct timeline_point point = RAW_ROW(&parts->timeline, struct timeline_point, row);
    point.time = MAX(time, point.time);
    const uint64_t pause = row ? start_of_pause(time, point.time, parts->run.duration) : 0;
    if (pause)
      g_array_append_vals(
          points, (&(struct timeline_point){pause, point.heap_size, point.resident_size}), 1);
    g_array_append_val(points, point);
    time = point.time;
  }
  return points;
}

// The peak RSS without the profiler's memory. Only an RSS sample tells the two apart.
static uint64_t own_peak_rss_of(const struct raw_parts *parts) {
  struct memprof_picture highest = {0};
  if (parts->rss_samples.count)
    raw_table_row(&parts->rss_samples, 0, &highest, sizeof highest);
  return MAX(highest.ceiling, mp_rss_sample_total(&highest));
}

struct process process_of(const struct raw_parts *parts) {
  char *title = title_of(parts);
  struct process process = {.command = quote_command(parts->command),
                            .run = parts->run,
                            .own_peak_rss = own_peak_rss_of(parts),
                            .name = title ?: program_of(parts),
                            .has_title = title,
                            .points = points_of(parts)};
  process.run.allocator[sizeof process.run.allocator - 1] = '\0';
  return process;
}

static bool matches_title(const char *pattern, const char *title) {
  g_auto(GStrv) words = g_strsplit_set(title, " :", 0);
  for (char **word = words; *word; word++)
    if (**word && g_pattern_match_simple(pattern, *word))
      return true;
  return g_pattern_match_simple(pattern, title);
}

bool is_wanted_process(char *const *patterns, const struct raw_parts *parts) {
  if (!patterns)
    return true;
  g_autofree char *title = title_of(parts), *program = program_of(parts);
  for (uint64_t id; *patterns; patterns++)
    if (g_ascii_string_to_unsigned(*patterns, 10, 1, UINT64_MAX, &id, NULL)
            ? id == parts->run.process_id
            : g_pattern_match_simple(*patterns, program) ||
                  g_pattern_match_simple(*patterns, first_argument(parts)) ||
                  (title && matches_title(*patterns, title)))
      return true;
  return false;
}

// The frame's address cannot be that of code, and is the same in each snapshot of the process.
uint32_t add_process_frame(struct profile *profile, const struct raw_parts *parts) {
  const uint64_t address = (parts->run.identity ?: profile->processes->len) | UINT64_C(1) << 63;
  const uint32_t frame = profile_add_frame(profile, (struct frame){NULL, address});
  g_hash_table_insert(profile->processes_by_frame, GUINT_TO_POINTER(frame),
                      GSIZE_TO_POINTER(profile->processes->len + 1));
  return frame;
}

const char *process_label(const struct process *process) {
  if (process->run.process_id && process->scope) {
    g_autofree char *label =
        g_strdup_printf("%s (pid %lu, %s)", process->name, process->run.process_id, process->scope);
    return printable_interned(label);
  }
  g_autofree char *label = process->run.process_id ? g_strdup_printf("%s (pid %lu)", process->name,
                                                                     process->run.process_id)
                                                   : g_strdup(process->name);
  return printable_interned(label);
}

static int higher_peak_first(const void *left, const void *right) {
  const struct process *first = *(const struct process *const *)left,
                       *second = *(const struct process *const *)right;
  return (first->peak_bytes < second->peak_bytes) - (first->peak_bytes > second->peak_bytes);
}

GPtrArray *rank_processes(const struct profile *profile) {
  GPtrArray *ranking = g_ptr_array_sized_new(profile->processes->len);
  for (size_t number = 0; number < profile->processes->len; number++)
    g_ptr_array_add(ranking, (void *)profile_process(profile, number));
  g_ptr_array_sort(ranking, higher_peak_first);
  return ranking;
}
