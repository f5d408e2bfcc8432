#include "cli/view_flags.h"
#include "format/depth_limit.h"
#include "launch/child.h"
#include "launch/overlay.h"
#include "launch/program.h"
#include "ledger/holding.h"
#include "live/holder.h"
#include "profile/inputs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "memprof.profraw"
#define LIBRARY "libmemprof.so"

static struct {
  char *folder, *sample, *depth;
  uint64_t id;
  gboolean alone, quiet, retainers;
} request;

static const GOptionEntry flags[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &request.folder,
     "Write the profiles into this folder (.)", "FOLDER"},
    {"sample", 0, 0, G_OPTION_ARG_STRING, &request.sample,
     "Record about one allocation for each this many bytes, such as 512K", "BYTES"},
    {"depth", 0, 0, G_OPTION_ARG_STRING, &request.depth,
     "Keep up to this many frames of a stack (64)", "N"},
    {"retainers", 0, 0, G_OPTION_ARG_NONE, &request.retainers,
     "Find what holds the reachable blocks, for --by retained", NULL},
    {"no-children", 0, 0, G_OPTION_ARG_NONE, &request.alone,
     "Do not profile the processes that it starts", NULL},
    {"quiet", 'q', 0, G_OPTION_ARG_NONE, &request.quiet, "Print no report", NULL},
    G_OPTION_ENTRY_NULL};

// The user's own options come first, so that ours win, except over the first two.
// Checkpoints are for a process that outlives us.
static char *runtime_options(GError **error) {
  g_autofree char *folder = realpath(request.folder, NULL);
  g_autoptr(GString) path = g_string_new(folder);
  g_string_replace(path, "%", "%%", 0);
  char quote = strchr(path->str, '\'') ? '"' : '\'';
  uint64_t interval = 0;
  if (strchr(path->str, quote))
    return FAILURE_WITH(
        NULL, error, "%s: a path with both kinds of quote cannot be given to the runtime", folder);
  if (request.sample && !(parse_amount(request.sample, true, &interval) && interval))
    return FAILURE_WITH(NULL, error, "--sample takes a size such as 512K, not '%s'",
                        request.sample);
  if (request.sample && request.retainers)
    return FAILURE_WITH(NULL, error, "--retainers takes every block; leave out --sample");
  if (request.depth &&
      !g_ascii_string_to_unsigned(request.depth, 10, 1, MP_DEPTH_LIMIT, NULL, NULL))
    return FAILURE_WITH(NULL, error, "--depth takes a number from 1 to %d, not '%s'",
                        MP_DEPTH_LIMIT, request.depth);

  const char *own = g_getenv("MEMPROF_OPTIONS");
  GString *options = g_string_new(NULL);
  g_string_printf(options, "checkpoints=1:detect_leaks=1:%s%slog_path=%c%s/" PREFIX "%c", own ?: "",
                  own ? "\n" : "", quote, path->str, quote);
  g_string_append_printf(options, ":run_id=%lu", request.id);
  if (interval)
    g_string_append_printf(options, ":sample_interval=%lu", interval);
  if (request.depth)
    g_string_append_printf(options, ":malloc_context_size=%s", request.depth);
  if (request.retainers)
    g_string_append(options, ":retainers=1");
  if (request.alone)
    g_string_append(options, ":follow_children=0");
  return g_string_free(options, FALSE);
}

static char **make_environment(GError **error) {
  if (g_mkdir_with_parents(request.folder, 0777) || access(request.folder, W_OK))
    return FAILURE_WITH(NULL, error, "%s: cannot write profiles there: %s; choose a folder with -o",
                        request.folder, g_strerror(errno));
  g_autofree char *options = runtime_options(error);
  g_autofree char *runtimes = options ? runtime_folder(LIBRARY, error) : NULL;
  g_autofree char *library = runtimes ? preloadable_path(runtimes, LIBRARY, error) : NULL;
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

// The profiles in the folder that are not in `seen`, which they are then added to.
static GPtrArray *unseen_profiles(GHashTable *seen) {
  g_autoptr(GPtrArray) all = list_profiles(request.folder, PREFIX ".", NULL);
  GPtrArray *unseen = g_ptr_array_new_with_free_func(g_free);
  for (size_t index = 0; all && index < all->len; index++) {
    struct stat status;
    const char *path = all->pdata[index];
    if (!stat(path, &status) &&
        g_hash_table_add(seen, g_strdup_printf("%s %ld.%ld", path, status.st_mtim.tv_sec,
                                               status.st_mtim.tv_nsec)))
      g_ptr_array_add(unseen, g_strdup(path));
  }
  return unseen;
}

static void report(GPtrArray *paths, bool has_others) {
  size_t count = paths->len;
  g_ptr_array_add(paths, NULL);
  g_autoptr(GError) error = NULL;
  g_autoptr(owned_analysis) loaded = analysis_load((char **)paths->pdata, &view_options, &error);
  const struct terminal terminal = terminal_on(stderr);
  fputc('\n', stderr);
  if (loaded)
    print_report(&terminal, loaded, requested_ranking());
  else
    tell("%s", error->message);
  fputc('\n', stderr);
  g_autofree char *place = g_shell_quote(count == 1 ? paths->pdata[0] : request.folder);
  tell("wrote %zu profile%s; for more, run: memprof report %s --by peak", count,
       count == 1 ? "" : "s", place);
  if (count > 1 && has_others)
    tell("that folder has the profiles of other runs too; give each run its own with -o");
}

static bool run_held(char **command, char **environment, int *status, GError **error) {
  g_autofree char *folder = realpath(request.folder, NULL);
  g_autoptr(GError) obstacle = NULL;
  struct holder *holder = holder_new(folder, PREFIX, request.id, &obstacle);
  g_autofree char *address = holder ? holder_address(holder) : NULL;
  g_auto(GStrv) variables = g_environ_unsetenv(g_strdupv(environment), MP_HOLDER_VARIABLE);
  if (holder)
    variables = g_environ_setenv(variables, MP_HOLDER_VARIABLE, address, TRUE);
  else
    tell("a process that is killed will leave no exact profile: %s", obstacle->message);
  struct child child;
  if (!child_start(&child, command, variables, error))
    return false;
  if (holder)
    holder_start(holder, child.id);
  child_wait(&child);
  const GPtrArray *failures =
      holder ? holder_finish(holder, child.status, child.peak_resident_size) : NULL;
  child_forget(&child);
  for (size_t index = 0; failures && index < failures->len; index++)
    tell("%s", (const char *)failures->pdata[index]);
  *status = child.status;
  return true;
}

static int run(const struct command *self, char **arguments, GError **error) {
  char **command = parse_options(self, arguments,
                                 (const GOptionEntry *[]){flags, suppression_flags, NULL}, error);
  if (!command)
    return EXIT_BAD_INPUT;
  if (!*command)
    return FAILURE_WITH(EXIT_BAD_INPUT, error, "name a command, as in `memprof run -- ./app`");
  int status = program_check(command[0], error);
  if (status)
    return status;
  request.folder = request.folder ?: g_strdup(".");
  request.id = (uint64_t)g_random_int() << 30 ^ g_random_int();
  g_auto(GStrv) environment = make_environment(error);
  if (!environment)
    return EXIT_BAD_INPUT;

  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GPtrArray) older = unseen_profiles(seen);
  if (!run_held(command, environment, &status, error))
    return EXIT_BAD_INPUT;
  g_autoptr(GPtrArray) written = unseen_profiles(seen);
  size_t new_count = written->len;
  for (guint index = written->len; index--;)
    if (is_of_another_run(written->pdata[index], request.id))
      g_ptr_array_remove_index(written, index);
  if (!written->len)
    tell("%s wrote no profile: it could not start, allocated nothing%s, or has ASan built in",
         command[0], request.sample ? " that was sampled" : "");
  else if (!request.quiet)
    report(written, older->len || written->len < new_count);
  return end_like(status);
}

const struct command run_command = {
    .name = "run",
    .summary = "Profile a dynamically linked program, without rebuilding it",
    .example = "memprof run -o profiles -- python3 script.py",
    .operands = "-- COMMAND...",
    .details = "Each process gets a memprof.profraw.PID, however it ends. The exit status is the "
               "command's.\n"
               "MEMPROF_OPTIONS sets all but log_path; MEMPROF_OPTIONS=help=1 lists that.",
    .takes_command = true,
    .run = run};
