#include "cli/attaching.h"

#include <stdlib.h>

enum { POLLING_MILLISECONDS = 50 };

static struct recorder recorder;

static void stay(struct attachment *attachment, uint64_t duration) {
  const gint64 end = duration ? g_get_monotonic_time() + (gint64)duration * 1000 : G_MAXINT64;
  for (gint64 left; (left = (end - g_get_monotonic_time()) / 1000) > 0;)
    if (!should_stay(attachment, (uint64_t)MIN(left, POLLING_MILLISECONDS)))
      break;
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autofree char *seconds = NULL;
  const GOptionEntry own[] = {{"for", 0, 0, G_OPTION_ARG_STRING, &seconds,
                               "Leave after this time, if not before", "SECONDS"},
                              G_OPTION_ENTRY_NULL};
  char **operands = parse_options(
      self, arguments, (const GOptionEntry *[]){own, output_flags, detail_flags, NULL}, error);
  pid_t id;
  uint64_t duration;
  if (!operands || !parse_process_id(operands, &id, error) ||
      !parse_seconds("--for", seconds, &duration, error) || !recorder_open(&recorder, NULL, error))
    return EXIT_BAD_INPUT;
  struct attachment *attachment = attach_to(id, &recorder.recording, error);
  if (!attachment)
    return EXIT_BAD_INPUT;
  tell("attached to pid %d; Ctrl-C leaves it running", id);
  recorder_serve(&recorder, attachment_refresh, attachment);
  stay(attachment, duration);
  recorder_stop_serving(&recorder);
  const bool has_left = leave(attachment);
  tell("left pid %d, which was stopped for at most %.1f ms", id,
       attachment_longest_stop(attachment));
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
        "are unseen,\nand so are the process's children. It takes the right to trace the process.",
    .run = run};
