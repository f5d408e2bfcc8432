#include "cli/recording.h"

#include "format/depth_limit.h"
#include "os/cgroup.h"
#include "profile/inputs.h"
#include "support/progress.h"
#include "support/text.h"
#include "symbolize/namer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
  char *folder, *sample, *depth, *period, *address, *when_rss, *idle;
  gboolean is_quiet, is_full;
} request;

const GOptionEntry detail_flags[] = {
    {"sample", 0, 0, G_OPTION_ARG_STRING, &request.sample,
     "Record about one allocation for each this many bytes, such as 512K", "BYTES"},
    {"idle", 0, 0, G_OPTION_ARG_STRING, &request.idle,
     "With --sample: find the memory that nothing touches for this long", "SECONDS"},
    {"depth", 0, 0, G_OPTION_ARG_STRING, &request.depth,
     "Keep up to this many frames of a stack (64)", "N"},
    G_OPTION_ENTRY_NULL};

const GOptionEntry output_flags[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &request.folder,
     "Write the profiles into this folder (.)", "FOLDER"},
    {"every", 0, 0, G_OPTION_ARG_STRING, &request.period,
     "Keep a numbered snapshot this often, for --by growth; older ones are thinned", "SECONDS"},
    {"listen", 0, 0, G_OPTION_ARG_STRING, &request.address,
     "Serve the current profile at /debug/pprof/heap; a bare port is on loopback",
     "[ADDRESS:]PORT"},
    {"when-rss", 0, 0, G_OPTION_ARG_STRING, &request.when_rss,
     "Inspect the heap when the RSS passes this, such as 2G or 80% of the limit", "SIZE|PERCENT"},
    {"full", 0, 0, G_OPTION_ARG_NONE, &request.is_full, FULL_HELP, NULL},
    {"quiet", 'q', 0, G_OPTION_ARG_NONE, &request.is_quiet, "Print no report", NULL},
    G_OPTION_ENTRY_NULL};

bool parse_seconds(const char *flag, const char *text, uint64_t *milliseconds, GError **error) {
  const double least = 0.001, most = 1e9;
  char *end;
  const double seconds = text ? g_ascii_strtod(text, &end) : 0;
  if (text && (*end || !(seconds >= least && seconds <= most)))
    return FAILURE(error, "%s takes a number of seconds, such as 60 or 0.5, not '%s'", flag, text);
  *milliseconds = (uint64_t)(seconds * 1000 + 0.5);
  return true;
}

// Reads the value of --when-rss, which may be NULL.
static bool parse_rss_threshold(const char *text, struct recording *recording, GError **error) {
  if (!text)
    return true;
  char *end;
  const double percent = g_ascii_strtod(text, &end);
  if (g_str_equal(end, "%") && percent > 0 && percent < 100)
    recording->when_rss_percent = percent;
  else if (!parse_amount(text, true, &recording->when_rss) || recording->when_rss < MP_MIB)
    return FAILURE(error,
                   "--when-rss takes a size of 1M or more, or a share of the memory limit such as "
                   "80%%, not '%s'",
                   text);
  return !recording->sample_interval ||
         FAILURE(error, "--when-rss takes every block; leave out --sample");
}

// The profiles in the folder that are not in `seen`, which they are then added to.
static GPtrArray *unseen_profiles(GHashTable *seen) {
  g_autoptr(GPtrArray) all = list_profiles(request.folder, PROFILE_PREFIX ".", NULL);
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

static void warn(const char *message) { tell("%s", message); }

bool recorder_open(struct recorder *self, const char *folder, GError **error) {
  struct recording *recording = &self->recording;
  *self = (struct recorder){.recording.run_id = (uint64_t)g_random_int() << 30 ^ g_random_int()};
  self->is_quiet = request.is_quiet;
  self->has_chosen_folder = request.folder;
  recording->warn = warn;
  request.folder = request.folder ?: g_strdup(folder ?: ".");
  if (request.sample && !(parse_amount(request.sample, true, &recording->sample_interval) &&
                          recording->sample_interval))
    return FAILURE(error, "--sample takes a size such as 512K, not '%s'", request.sample);
  if (request.depth && !g_ascii_string_to_unsigned(request.depth, 10, 1, MP_DEPTH_LIMIT,
                                                   &recording->depth_limit, NULL))
    return FAILURE(error, "--depth takes a number from 1 to %d, not '%s'", MP_DEPTH_LIMIT,
                   request.depth);
  if (!parse_seconds("--idle", request.idle, &recording->idle_threshold, error))
    return false;
  if (request.idle && !request.sample)
    return FAILURE(error, "--idle watches sampled blocks; add --sample, such as --sample 512K");
  recording->has_any_passed = &self->has_any_passed;
  if (!parse_rss_threshold(request.when_rss, recording, error) ||
      !parse_seconds("--every", request.period, &recording->period, error) ||
      (request.address && !(self->server = server_bind(request.address, error))))
    return false;
  if (g_mkdir_with_parents(request.folder, 0777) || access(request.folder, W_OK) ||
      !(recording->folder = realpath(request.folder, NULL)))
    return FAILURE(error, "%s: cannot write profiles there: %s; choose a folder with -o",
                   request.folder, g_strerror(errno));
  static const struct search_places places = {.is_hurried = true};
  recording->namer = namer_new(&places, NULL, NULL, NULL);
  progress_allow(false);
  self->seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_ptr_array_unref(unseen_profiles(self->seen));
  return true;
}

static struct view_options options_for(const struct recorder *self, enum audience audience) {
  struct view_options options = view_options_for(&DEFAULT_VIEW_REQUEST, audience);
  options.suppressions = self->suppressions;
  options.types = self->types;
  options.scopes = audience == FOR_PROGRAMS ? NULL : self->scopes;
  return options;
}

void recorder_serve(struct recorder *self, profile_source *refresh, ended_source *take_ended,
                    void *context) {
  self->source = live_source(refresh, context, options_for(self, FOR_PROGRAMS));
  self->source.take_ended = take_ended;
  recorder_resume_serving(self);
  if (self->server)
    tell("serving %s", server_url(self->server));
}

void recorder_resume_serving(struct recorder *self) {
  if (!self->server || server_start(self->server, self->source))
    return;
  tell("--listen cannot work: no thread can be started; raise `ulimit -u` or pids.max");
  recorder_stop_serving(self);
}

void recorder_stop_serving(struct recorder *self) { server_free(g_steal_pointer(&self->server)); }

// Whether the tool can load these profiles under its memory limit, which it may share with
// processes that are still running. The model takes less than twice the largest file, since the
// stacks of a run's processes are mostly the same.
static bool has_room_for_report(const GPtrArray *paths) {
  const struct mp_memory_limit limit = mp_own_memory_limit("");
  uint64_t size = 0;
  struct stat status;
  for (size_t index = 0; limit.limit && index < paths->len; index++)
    size = MAX(size, stat(paths->pdata[index], &status) ? 0 : (uint64_t)status.st_size);
  return 2 * size + 2 * MP_MIB <= mp_room_under(&limit);
}

static void report(const struct recorder *self, GPtrArray *paths, bool has_others) {
  enum { FILES_NAMED = 4 };
  const char *last = NULL;
  size_t count = 0;
  for (size_t index = 0; index < paths->len; index++)
    if (!is_snapshot_name(paths->pdata[index]))
      last = paths->pdata[index], count++;
  const size_t snapshots = paths->len - count;
  g_ptr_array_add(paths, NULL);
  g_autoptr(GError) error = NULL;
  struct view_options options = options_for(self, FOR_PEOPLE);
  options.growth = snapshots ? GROWTH_IF_KNOWN : GROWTH_UNWANTED;
  g_autoptr(owned_analysis) loaded = analysis_load((char **)paths->pdata, &options, NULL, &error);
  const struct terminal terminal = terminal_on(stderr);
  fputc('\n', stderr);
  const bool is_one_file = count == 1 && !snapshots;
  char *one_place[] = {is_one_file ? (char *)last : request.folder, NULL};
  struct report_request ranking = requested_ranking(&DEFAULT_VIEW_REQUEST);
  ranking.is_full = request.is_full;
  // The folder would add the profiles of other runs. A few files can be named one by one.
  ranking.arguments =
      has_others && count + snapshots <= FILES_NAMED ? (char **)paths->pdata : one_place;
  if (loaded)
    print_report(&terminal, loaded, ranking);
  else
    tell("%s", error->message);
  g_autofree char *series = g_strconcat(" and ", count_of(snapshots, "snapshot").text, NULL),
                  *place = g_strconcat(" to ", printable_interned(*one_place), NULL);
  tell("wrote %zu profile%s%s%s", count, count == 1 ? "" : "s", snapshots ? series : "",
       loaded && !ranking.is_full ? "" : place);
  if (!is_one_file && has_others)
    tell("that folder has the profiles of other runs too; give each run its own with -o");
}

// The profiles of this run. Sets `*has_others` to whether the folder has those of other runs too.
static GPtrArray *own_profiles(struct recorder *self, bool *has_others) {
  progress_allow(true);
  GPtrArray *written = unseen_profiles(self->seen);
  for (guint index = written->len; index--;)
    if (is_of_another_run(written->pdata[index], self->recording.run_id))
      g_ptr_array_remove_index(written, index);
  *has_others = written->len < g_hash_table_size(self->seen);
  return written;
}

char **recorder_profiles(struct recorder *self) {
  GPtrArray *written = own_profiles(self, &(bool){false});
  g_ptr_array_add(written, NULL);
  return (char **)g_ptr_array_free(written, FALSE);
}

bool recorder_report(struct recorder *self) {
  bool has_others;
  g_autoptr(GPtrArray) written = own_profiles(self, &has_others);
  const bool has_any = written->len;
  if (has_any && !self->is_quiet && !has_room_for_report(written))
    tell("too little is left under the memory limit for a report; run `memprof report` on %s "
         "elsewhere",
         request.folder);
  else if (has_any && !self->is_quiet)
    report(self, written, has_others);
  if (request.when_rss && !MP_LOAD(self->has_any_passed))
    tell("--when-rss: no process reached %s%s", request.when_rss,
         self->recording.when_rss ? "" : " of a memory limit");
  return has_any;
}
