#include "attach/inspection.h"
#include "cli/attaching.h"
#include "collect/cgroups.h"
#include "inspect/unrecorded.h"
#include "profile/inputs.h"
#include "support/progress.h"

#include <stdlib.h>

enum { POLLING_MILLISECONDS = 50 };

static struct recorder recorder;

static void stay(struct attachment *attachment, uint64_t duration) {
  const gint64 end = duration ? g_get_monotonic_time() + (gint64)duration * 1000 : G_MAXINT64;
  for (gint64 left; (left = (end - g_get_monotonic_time()) / 1000) > 0;)
    if (!should_stay(attachment, (uint64_t)MIN(left, POLLING_MILLISECONDS)) ||
        attachment_has_passed_rss(attachment))
      break;
}

// Fails for a share of a memory limit that the process does not have.
static bool check_rss_threshold(pid_t id, GError **error) {
  struct process_monitor monitor;
  if (!(recorder.recording.when_rss_percent > 0))
    return true;
  g_autofree char *membership = monitor_open(&monitor, id) ? cgroups_membership(&monitor) : NULL;
  monitor_close(&monitor);
  return !membership || cgroups_limit(membership, id, 0).limit ||
         FAILURE(error, "pid %d has no memory limit that can be seen here; give --when-rss a size",
                 id);
}

// The inspection that ends a recording.
struct last_inspection {
  struct inspected_process process;
  struct heap_inspection heap;
  pid_t own_id; // In the process's own PID namespace, as in the name of its profile.
};

// Copies the process while we are still attached, so that the records of its blocks are current.
static bool begin_inspection(struct last_inspection *last, pid_t id, GError **error) {
  last->heap.folder = recorder.recording.folder;
  if (!inspection_open(&last->process, id, error))
    return false;
  last->own_id = monitor_own_id(&last->process.monitor);
  return (last->process.attached_facts || FAILURE(error, "it has called exec")) &&
         heap_inspection_copy(&last->heap, &last->process.live, last->process.attached_facts,
                              error) &&
         (!last->heap.records.ledger->header->run.sample_interval ||
          FAILURE(
              error,
              "its recording switched to sampling near the memory limit; run `memprof inspect %d`",
              id));
}

// Adds the inspection to the recording's final profile.
static bool finish_inspection(struct last_inspection *last, GError **error) {
  const struct recording *recording = &recorder.recording;
  g_autofree char *path =
      g_strdup_printf("%s/" PROFILE_PREFIX ".%d", recording->folder, last->own_id);
  progress_allow(true);
  return (!is_of_another_run(path, recording->run_id) ||
          FAILURE(error, "%s is the profile of another run", path)) &&
         heap_inspection_write(&last->heap, path, error);
}

// Detaches, with an inspection. If anything fails, it prints why and returns false. A process that
// has ended is no failure. `pause` says whether timeouts may restart, and receives the times.
static bool inspect_and_leave(struct attachment *attachment, pid_t id, struct pause *pause) {
  g_autofree struct last_inspection *last = g_new0(struct last_inspection, 1);
  g_autoptr(GError) error = NULL;
  last->heap.may_restart_timeouts = pause->may_restart_timeouts;
  const bool is_copied = begin_inspection(last, id, &error),
             is_there = attachment_is_there(attachment), has_left = leave(attachment),
             is_written = is_copied && finish_inspection(last, &error);
  pause->longest = last->heap.copy.pause.longest;
  heap_inspection_close(&last->heap);
  inspection_close(&last->process);
  if (!is_written)
    tell("pid %d was not inspected: %s", id, error->message);
  return has_left && (is_written || !is_there);
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autofree char *seconds = NULL;
  gboolean inspects = FALSE, restarts_timeouts = FALSE;
  const GOptionEntry own[] = {
      {"for", 0, 0, G_OPTION_ARG_STRING, &seconds, "Leave after this time, if not before",
       "SECONDS"},
      {"inspect", 0, 0, G_OPTION_ARG_NONE, &inspects,
       "End with an inspection, for earlier blocks and for what is lost and retained", NULL},
      {"restart-timeouts", 0, 0, G_OPTION_ARG_NONE, &restarts_timeouts,
       "With --inspect or --when-rss: as for `memprof inspect`", NULL},
      G_OPTION_ENTRY_NULL};
  struct view_request view = DEFAULT_VIEW_REQUEST;
  const GOptionEntry *tables[] = {own, output_flags, detail_flags, VIEW_FLAGS(&view, FLAGS_TYPE),
                                  NULL};
  char **operands = parse_options_into(&view, self, arguments, tables, error);
  pid_t id;
  uint64_t duration;
  if (!operands || !parse_process_id(operands, &id, error) ||
      !parse_seconds("--for", seconds, &duration, error) ||
      !recorder_open(&recorder, NULL, error) || !check_rss_threshold(id, error))
    return EXIT_BAD_INPUT;
  if (inspects && recorder.recording.sample_interval)
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "--inspect needs every new block; leave out --sample");
  recorder.types = view.options.types;
  struct attachment *attachment = attach_to(id, &recorder.recording, error);
  if (!attachment)
    return EXIT_BAD_INPUT;
  tell("attached to pid %d; Ctrl-C leaves it running", id);
  recorder_serve(&recorder, attachment_refresh, NULL, attachment);
  stay(attachment, duration);
  recorder_stop_serving(&recorder);
  struct pause pause = {.may_restart_timeouts = restarts_timeouts};
  const bool has_left = inspects || attachment_has_passed_rss(attachment)
                            ? inspect_and_leave(attachment, id, &pause)
                            : leave(attachment);
  tell("left pid %d, which was stopped for at most %.1f ms", id,
       MAX(attachment_longest_stop(attachment), (double)pause.longest / 1000));
  attachment_free(attachment);
  recorder_report(&recorder);
  return has_left ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

const struct command attach_command = {
    .name = "attach",
    .summary = "Profile a process that is already running, and leave it as it was",
    .example = "memprof attach 1234 -o profiles --every 60 --for 3600",
    .operands = "PID",
    .details =
        "It records from now until Ctrl-C, the time given or the process's end. Earlier blocks "
        "are unseen\nwithout --inspect, and the process's children always. It takes the right to "
        "trace the process.",
    .run = run};
