#include "attach/attachment.h"

#include "attach/module_files.h"
#include "attach/session.h"
#include "collect/client.h"
#include "collect/client_idle.h"
#include "collect/referenced_bits.h"
#include "launch/arguments.h"
#include "os/process.h"

#include <errno.h>

struct attachment {
  struct session session;
  struct target target;
  struct client client;
  struct liveness_page liveness_page;
  struct elf_file *runtime;
  GThread *collector;
  struct module_files files;
  struct recording recording;
};

static void *serve_client(void *client) { return GINT_TO_POINTER(client_run(client)); }

static void describe(struct attachment *self, uint64_t resident_before) {
  struct mp_ledger_header *header = self->client.ledger.header;
  arguments_store(header, self->target.thread_folder, true);
  header->run.run_id = self->client.recording->run_id;
  header->run.resident_before = resident_before;
  header->resident.flags = MEMPROF_PICTURE_UNKNOWN_HEAP; // The older blocks are unseen.
}

static bool begin(struct attachment *self, pid_t id, const char *runtime, GError **error) {
  const struct recording *recording = self->client.recording;
  char status[MP_STATUS_CAPACITY];
  self->target.needs_marks = recording->idle_threshold;
  if (!target_open(&self->target, id, error))
    return false;
  if (!(self->runtime = elf_file_open(runtime)))
    return FAILURE(error, "%s: not a library", runtime);
  if (!liveness_page_open(&self->liveness_page) || !shared_ledger_make(&self->client.ledger) ||
      !monitor_open(&self->client.monitor, id))
    return FAILURE(error, "cannot make a ledger for it: %s", liveness_page_failure());
  const char *obstacle =
      recording->idle_threshold ? referenced_bits_obstacle(self->client.monitor.folder) : NULL;
  if (obstacle)
    return FAILURE(error, "--idle cannot work: %s", obstacle);
  client_ask_for_watches(&self->client);
  module_files_open(&self->files, &self->target.live);
  static const struct search_places places = {.is_hurried = true};
  self->recording.namer = namer_new(&places, NULL, find_module_files, &self->files);
  monitor_poll_rss(&self->target.monitor, 0, status);
  self->session = (struct session){.target = &self->target,
                                   .runtime = self->runtime,
                                   .ledger = &self->client.ledger,
                                   .liveness_page = &self->liveness_page,
                                   .sample_interval = recording->sample_interval,
                                   .depth_limit = recording->depth_limit};
  if (!session_prepare(&self->session, error))
    return false;
  if ((obstacle = client_idle_refusal(&self->client))) {
    session_end(&self->session, NULL);
    return FAILURE(error, "--idle cannot work with %s: %s", self->session.plan.allocator, obstacle);
  }
  describe(self, mp_status_number(status, "VmRSS") << 10);
  self->client.began = g_get_monotonic_time();
  client_check_limit_first(&self->client);
  if (!session_begin(&self->session, error)) {
    session_end(&self->session, NULL);
    return false;
  }
  self->client.registry = registry_new(recording);
  self->collector = g_thread_new("collector", serve_client, &self->client);
  return true;
}

struct attachment *attachment_begin(pid_t id, const char *runtime,
                                    const struct recording *recording, GError **error) {
  struct attachment *self = g_aligned_alloc0(1, sizeof *self, _Alignof(struct attachment));
  self->recording = *recording;
  self->client = (struct client){.recording = &self->recording,
                                 .liveness_page = &self->liveness_page,
                                 .own_id = id,
                                 .is_attached = true};
  if (begin(self, id, runtime, error))
    return self;
  char status[MP_STATUS_CAPACITY];
  // If the process has ended, the step that failed will have given a misleading reason.
  if (self->target.live.image.read && !monitor_poll_rss(&self->target.monitor, 0, status)) {
    g_clear_error(error);
    SET_ERROR(error, "it has ended");
  }
  g_prefix_error(error, "pid %d: ", id);
  attachment_free(self);
  return NULL;
}

bool attachment_is_there(const struct attachment *self) { return target_is_there(&self->target); }

bool attachment_has_passed_rss(const struct attachment *self) {
  return MP_LOAD(self->client.has_passed_rss);
}

GPtrArray *attachment_refresh(void *context) {
  struct client *client = &((struct attachment *)context)->client;
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  client_ask_for_file(client);
  for (const gint64 deadline = g_get_monotonic_time() + CLIENT_TIMEOUT;
       !client_has_answered(client) && g_get_monotonic_time() < deadline;)
    g_usleep(1000);
  client_add_path(client, paths);
  return paths;
}

double attachment_longest_stop(const struct attachment *self) {
  return (double)self->target.longest_stop / 1000;
}

// The process's old memory is gone, so it is either exiting or calling exec. Waits until it has
// ended, or has new memory.
static void await_end_or_exec(struct attachment *self) {
  while (!monitor_await_end(&self->target.monitor, 10))
    if (monitor_status(&self->target.monitor, "VmRSS")) {
      MP_RELEASE(self->client.is_replaced, true);
      return;
    }
}

void attachment_end(struct attachment *self, GPtrArray *errors) {
  g_autoptr(GError) error = NULL;
  const pid_t id = self->target.monitor.id;
  // The kernel's peak RSS includes our memory, so that is measured before it is given back.
  if (attachment_is_there(self))
    client_await_rss_sample(&self->client);
  if (!session_end(&self->session, &error))
    g_ptr_array_add(errors, g_strdup_printf("pid %d: %s", id, error->message));
  if (!attachment_is_there(self))
    await_end_or_exec(self);
  MP_RELEASE(self->client.is_released, true);
  liveness_page_wake(&self->liveness_page);
  const int failure = GPOINTER_TO_INT(g_thread_join(self->collector));
  if (failure)
    g_ptr_array_add(errors, client_error_message(&self->client, failure));
}

void attachment_free(struct attachment *self) {
  liveness_page_close(&self->liveness_page);
  shared_ledger_close(&self->client.ledger);
  g_free(self->client.limit.membership);
  monitor_close(&self->client.monitor);
  target_close(&self->target);
  elf_file_close(self->runtime);
  g_aligned_free(self);
}
