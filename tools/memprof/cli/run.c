#include "cli/background.h"
#include "cli/gate.h"
#include "cli/recording.h"
#include "cli/run_suppressions.h"
#include "collect/collector.h"
#include "collect/referenced_bits.h"
#include "launch/arguments.h"
#include "launch/child.h"
#include "launch/descriptors.h"
#include "launch/init_role.h"
#include "launch/overlay.h"
#include "launch/program.h"
#include "loader/loadable.h"
#include "os/cgroup.h"
#include "protocol/collector.h"

#include <fcntl.h>
#include <sys/wait.h>

static struct {
  gboolean alone, inspects, retainers;
} request;
static bool has_told_failure; // The collector has reported an error, such as a full disk.
static struct recorder recorder;

static const GOptionEntry flags[] = {
    {"retainers", 0, 0, G_OPTION_ARG_NONE, &request.retainers,
     "Find what holds the reachable blocks, for --by retained", NULL},
    {"inspect", 0, 0, G_OPTION_ARG_NONE, &request.inspects,
     "Examine the heap near its peak, for types, waste and what retains it", NULL},
    {"no-children", 0, 0, G_OPTION_ARG_NONE, &request.alone,
     "Do not profile the processes that it starts", NULL},
    G_OPTION_ENTRY_NULL};

// Returns the value of MEMPROF_OPTIONS. Later options win, so the user's can override `checkpoints`
// and `detect_leaks` but not the rest. The collector writes the checkpoints while it is there.
static char *runtime_options(GError **error) {
  const struct recording *recording = &recorder.recording;
  g_autoptr(GString) path = g_string_new(recording->folder);
  g_string_replace(path, "%", "%%", 0);
  char quote = strchr(path->str, '\'') ? '"' : '\'';
  if (strchr(path->str, quote))
    return FAILURE_WITH(NULL, error,
                        "%s: a path with both kinds of quote cannot be given to the runtime",
                        recording->folder);
  if (recording->sample_interval && (request.retainers || request.inspects))
    return FAILURE_WITH(NULL, error, "%s takes every block; leave out --sample",
                        request.inspects ? "--inspect" : "--retainers");

  const char *own = g_getenv("MEMPROF_OPTIONS");
  GString *options = g_string_new(NULL);
  g_string_printf(options, "checkpoints=1:detect_leaks=1:%s%slog_path=%c%s/" PROFILE_PREFIX "%c",
                  own ?: "", own ? "\n" : "", quote, path->str, quote);
  g_string_append_printf(options, ":run_id=%lu", recording->run_id);
  if (recorder.suppressions)
    g_string_append_printf(options, ":suppressions=%c%s/" RUN_SUPPRESSIONS "%lu%c", quote,
                           recording->folder, recording->run_id, quote);
  if (recording->sample_interval)
    g_string_append_printf(options, ":sample_interval=%lu", recording->sample_interval);
  if (recording->depth_limit)
    g_string_append_printf(options, ":malloc_context_size=%lu", recording->depth_limit);
  if (request.inspects)
    g_string_append(options, ":inspect_peak=1");
  if (request.retainers || request.inspects)
    g_string_append(options, ":retainers=1");
  if (request.alone)
    g_string_append(options, ":follow_children=0");
  return g_string_free(options, FALSE);
}

static char **make_environment(GError **error) {
  g_autofree char *options = runtime_options(error);
  g_autofree char *runtimes =
      options ? runtime_folder(MP_PROCESSOR, MP_PRELOAD_LIBRARY, error) : NULL;
  g_autofree char *library =
      runtimes ? preloadable_path(runtimes, MP_PRELOAD_LIBRARY, error) : NULL;
  if (!library)
    return NULL;
  // Ours is first, in front of any allocator that is preloaded too.
  const char *others = g_getenv("LD_PRELOAD");
  g_autofree char *preload = g_strjoin(":", library, others && *others ? others : NULL, NULL);
  // gcc's AddressSanitizer would refuse to start behind us.
  g_autofree char *sanitizer =
      g_strjoin(":", "verify_asan_link_order=0", g_getenv("ASAN_OPTIONS"), NULL);
  char **environment = g_environ_setenv(g_get_environ(), "LD_PRELOAD", preload, TRUE);
  environment = g_environ_setenv(environment, "ASAN_OPTIONS", sanitizer, TRUE);
  return g_environ_setenv(environment, "MEMPROF_OPTIONS", options, TRUE);
}

// The command ignores SIGTERM because it stands for init. SIGKILL will follow, for the tool too.
static void save_before_kill(void *collector) {
  tell("the command has no handler for SIGTERM, so as pid 1 it ignores it; saving its profile");
  collector_ask_for_files(collector);
}

// Returns once the command and any successors have ended. If we are init, so have all others.
static void await_end(struct child *child, struct collector *collector) {
  enum { DYING_MILLISECONDS = 2000 }; // A process that we have no right to kill never ends.
  child->on_ignored_stop = collector ? save_before_kill : NULL;
  child->context = collector;
  for (child_wait(child); child_has_successor(child); child_wait(child)) {
    if (collector)
      collector_end_command(collector, child->status, child->peak_resident_size);
    child_pass_to_successor(child);
  }
  child_stop_relaying(child);
  if (init_kill_others() && collector)
    collector_await_idle(collector, DYING_MILLISECONDS);
}

static bool run_with_collector(char **command, char **environment, const GArray *inherited,
                               bool is_gated, int *status, GError **error) {
  g_autoptr(GError) obstacle = NULL;
  recorder.recording.names = file_names_from_options(g_getenv("MEMPROF_OPTIONS"));
  recorder.recording.inspects = request.inspects;
  const char *idle_obstacle =
      recorder.recording.idle_threshold ? own_referenced_bits_obstacle() : NULL;
  if (idle_obstacle)
    return FAILURE(error, "--idle cannot work: %s", idle_obstacle);
  struct collector *collector = collector_new(&recorder.recording, &obstacle);
  if (!collector && (recorder.server || recorder.recording.period))
    return FAILURE(error, "--every and --listen cannot work: %s", obstacle->message);
  if (!collector && recorder.recording.idle_threshold)
    return FAILURE(error, "--idle cannot work: %s", obstacle->message);
  if (!collector && (request.inspects || has_rss_threshold(&recorder.recording)))
    return FAILURE(error, "%s cannot work: %s", request.inspects ? "--inspect" : "--when-rss",
                   obstacle->message);
  if (recorder.recording.when_rss_percent > 0 && !mp_own_memory_limit("").limit)
    tell("there is no memory limit here, so --when-rss applies only to processes that get one");
  g_autofree char *address = collector ? collector_address(collector) : NULL;
  g_auto(GStrv) variables = g_environ_unsetenv(g_strdupv(environment), MP_COLLECTOR_VARIABLE);
  if (collector)
    variables = g_environ_setenv(variables, MP_COLLECTOR_VARIABLE, address, TRUE);
  else
    tell("a process that is killed will leave no exact profile: %s", obstacle->message);
  struct child child;
  if (!child_start(&child, command, variables, inherited, error))
    return false;
  recorder.recording.gated_process = is_gated ? child.id : 0;
  if (collector)
    collector_start(collector, child.id);
  recorder_serve(&recorder, collector_refresh, collector_take_ended, collector);
  await_end(&child, collector);
  MP_STORE(recorder.recording.has_timed_out, child.has_timed_out);
  *status = child.status;
  if (continue_in_background(&recorder, collector, &child))
    return true;
  recorder_stop_serving(&recorder);
  const GPtrArray *failures =
      collector ? collector_finish(collector, child.status, child.peak_resident_size) : NULL;
  child_forget(&child);
  for (size_t index = 0; failures && index < failures->len; index++)
    tell("%s", (const char *)failures->pdata[index]);
  has_told_failure = failures && failures->len;
  return true;
}

// Makes the recording yield the figures that the budgets need, or refuses a budget that could not
// pass whatever the command does.
static bool prepare_gate(struct gate *gate, GError **error) {
  gate->folder = recorder.recording.folder;
  gate->is_quiet = recorder.is_quiet;
  // Profiles in a folder of their own may be kept as a baseline, which needs source lines.
  bool seeks_only_leaks = gate->budgets->len && !request.inspects && !gate->view.options.types &&
                          !recorder.has_chosen_folder;
  FOR_EACH_IN(gate->budgets, budget, budget) {
    seeks_only_leaks &= budget->metric == METRIC_LOST && !budget->function && !gate->baseline;
    const bool needs_scan = budget->metric == METRIC_LOST || budget->metric == METRIC_RETAINED;
    request.retainers |= budget->metric == METRIC_RETAINED;
    if (recorder.recording.sample_interval && budget->metric != METRIC_MAPPED &&
        (needs_scan || !gate->allows_incomplete))
      return FAILURE(error, "a budget for '%s' takes every block; leave out --sample",
                     budget_figure_name(budget));
  }
  recorder.recording.seeks_only_leaks = seeks_only_leaks;
  gate->view.options.places.trusts_carried_names = seeks_only_leaks;
  return gate_is_usable(gate, error);
}

// Says why the command has left no profile, unless the collector has.
static void explain_absence(const char *program, char **environment) {
  if (has_told_failure)
    return;
  if (mp_preload_removal_size((struct mp_exec_target){AT_FDCWD, program, true}, environment))
    tell("%s ran unprofiled: the runtime needs a readable 64-bit program for " MP_PROCESSOR
         ", on a glibc no older than the one that it was built for",
         program);
  else
    tell("%s wrote no profile: it could not start, allocated nothing%s, or has ASan built in",
         program, recorder.recording.sample_interval ? " that was sampled" : "");
}

// Judges the run, and returns the exit status. `status` is the command's, as from waitpid(). The
// budgets are judged even if the command has failed, so that one CI run shows both.
static int end_with_gate(const struct gate *gate, const char *program, char **environment,
                         int status) {
  g_auto(GStrv) paths = recorder_profiles(&recorder);
  if (!*paths)
    explain_absence(program, environment);
  g_autofree char *failure =
      WIFSIGNALED(status) ? g_strdup_printf("%s died of signal %d", program, WTERMSIG(status))
      : status ? g_strdup_printf("%s exited with status %d", program, WEXITSTATUS(status))
               : NULL;
  g_autoptr(GError) problem = NULL;
  const int verdict = gate_run(gate, paths, failure, &problem);
  if (problem)
    tell("%s", problem->message);
  if (failure)
    tell("%s", failure);
  return failure ? end_like(status) : verdict;
}

static int run(const struct command *self, char **arguments, GError **error) {
  g_autoptr(GArray) inherited = descriptors_list_inherited();
  g_auto(gate_request) gate = gate_new();
  const GOptionEntry *tables[] = {
      output_flags,
      detail_flags,
      flags,
      gate_flags,
      VIEW_FLAGS(&gate.view, FLAGS_TYPE, FLAGS_PROCESS, FLAGS_SCOPE, FLAGS_SUPPRESSIONS),
      NULL};
  char **command = parse_options_into(&gate, self, arguments, tables, error);
  if (!command)
    return EXIT_BAD_INPUT;
  if (!*command)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "name a command, as in `memprof run -- ./app`");
  if (gate.view.options.processes && !gate.budgets->len)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "--process chooses what budgets judge; give one");
  arguments_hide_own(arguments, g_strv_length(command) - 1);
  int status = program_check(command[0], error);
  if (status)
    return status;
  if (!recorder_open(&recorder, NULL, error) || !prepare_gate(&gate, error))
    return EXIT_BAD_INPUT;
  recorder.suppressions = gate.view.options.suppressions;
  recorder.types = gate.view.options.types;
  recorder.scopes = gate.view.options.scopes;
  g_auto(GStrv) environment = make_environment(error);
  const bool has_run =
      environment &&
      (!recorder.suppressions ||
       run_suppressions_write(&recorder.recording, recorder.suppressions, error)) &&
      run_with_collector(command, environment, inherited, gate.budgets->len, &status, error);
  if (recorder.suppressions)
    run_suppressions_remove(&recorder.recording);
  if (!has_run)
    return EXIT_BAD_INPUT;
  if (gate.budgets->len)
    return end_with_gate(&gate, command[0], environment, status);
  if (!recorder_report(&recorder))
    explain_absence(command[0], environment);
  return end_like(status);
}

const struct command run_command = {
    .name = "run",
    .summary = "Profile a dynamically linked program, without rebuilding it",
    .example = "memprof run -o profiles -- python3 script.py",
    .operands = "-- COMMAND...",
    .details =
        "Each process gets a memprof.profraw.PID, however it ends. The exit status is the "
        "command's.\n"
        "With budgets, a command that succeeds gets the status of `memprof check`.\n" GATE_HELP
        "MEMPROF_OPTIONS sets the runtime's options, except log_path; help=1 in it lists them.",
    .takes_command = true,
    .run = run};
