#include "attach/attachment.h"

#include "attach/module_files.h"
#include "attach/session.h"
#include "common/process.h"
#include "launch/arguments.h"
#include "live/holding.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct attachment {
  struct session session;
  struct target target;
  struct holding holding;
  struct beacon beacon;
  struct elf_file *runtime;
  GThread *holder;
  struct module_files files;
  struct recording recording;
};

static void *hold(void *holding) { return GINT_TO_POINTER(holding_run(holding)); }

static void describe(struct attachment *self, uint64_t resident_before) {
  struct mp_ledger_header *header = self->holding.ledger.header;
  arguments_store(header, self->target.thread_folder, true);
  header->run.run_id = self->holding.recording->run_id;
  header->run.resident_before = resident_before;
}

static bool begin(struct attachment *self, pid_t id, const char *runtime, GError **error) {
  const struct recording *recording = self->holding.recording;
  char status[MP_STATUS_CAPACITY];
  if (!target_open(&self->target, id, error))
    return false;
  if (!(self->runtime = elf_file_open(runtime)))
    return FAILURE(error, "%s: not a library", runtime);
  if (!beacon_light(&self->beacon) || !held_ledger_make(&self->holding.ledger) ||
      !outside_open(&self->holding.outside, id))
    return FAILURE(error, "cannot make a ledger for it: %s", beacon_failure());
  module_files_open(&self->files, &self->target.process.space);
  static const struct search_places places = {.is_hurried = true};
  self->recording.namer = namer_new(&places, NULL, find_module_files, &self->files);
  outside_look(&self->target.outside, 0, status);
  self->session = (struct session){.target = &self->target,
                                   .runtime = self->runtime,
                                   .ledger = &self->holding.ledger,
                                   .beacon = &self->beacon,
                                   .sample_interval = recording->sample_interval,
                                   .depth_limit = recording->depth_limit};
  if (!session_prepare(&self->session, error))
    return false;
  describe(self, mp_status_number(status, "VmRSS") << 10);
  if (!session_begin(&self->session, error)) {
    session_end(&self->session, NULL);
    return false;
  }
  self->holding.roll = roll_new(recording);
  self->holder = g_thread_new("holder", hold, &self->holding);
  return true;
}

struct attachment *attachment_begin(pid_t id, const char *runtime,
                                    const struct recording *recording, GError **error) {
  struct attachment *self = g_aligned_alloc0(1, sizeof *self, _Alignof(struct attachment));
  self->recording = *recording;
  self->holding = (struct holding){
      .recording = &self->recording, .beacon = &self->beacon, .own_id = id, .is_attached = true};
  if (begin(self, id, runtime, error))
    return self;
  char status[MP_STATUS_CAPACITY];
  // Whichever step met its end has blamed something else.
  if (self->target.process.space.mappings && !outside_look(&self->target.outside, 0, status)) {
    g_clear_error(error);
    SET_ERROR(error, "it has ended");
  }
  g_prefix_error(error, "pid %d: ", id);
  attachment_free(self);
  return NULL;
}

bool attachment_is_there(const struct attachment *self) { return target_is_there(&self->target); }

GPtrArray *attachment_refresh(void *context) {
  struct holding *holding = &((struct attachment *)context)->holding;
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  holding_ask_for_file(holding);
  for (const gint64 deadline = g_get_monotonic_time() + HOLDING_PATIENCE;
       !holding_has_answered(holding) && g_get_monotonic_time() < deadline;)
    g_usleep(1000);
  holding_add_path(holding, paths);
  return paths;
}

double attachment_longest_stop(const struct attachment *self) {
  return (double)self->target.longest_stop / 1000;
}

// Its memory goes some time before it has ended, and at an exec it gets other memory.
static void await_end_or_exec(struct attachment *self) {
  while (!outside_await_end(&self->target.outside, 10))
    if (outside_status(&self->target.outside, "VmRSS")) {
      MP_RELEASE(self->holding.is_replaced, true);
      return;
    }
}

void attachment_end(struct attachment *self, GPtrArray *complaints) {
  g_autoptr(GError) error = NULL;
  const pid_t id = self->target.outside.id;
  if (!session_end(&self->session, &error))
    g_ptr_array_add(complaints, g_strdup_printf("pid %d: %s", id, error->message));
  if (!attachment_is_there(self))
    await_end_or_exec(self);
  MP_RELEASE(self->holding.is_released, true);
  beacon_ring(&self->beacon);
  const int failure = GPOINTER_TO_INT(g_thread_join(self->holder));
  if (failure)
    g_ptr_array_add(complaints, holding_complaint(&self->holding, failure));
}

void attachment_free(struct attachment *self) {
  beacon_put_out(&self->beacon);
  held_ledger_close(&self->holding.ledger);
  outside_close(&self->holding.outside);
  target_close(&self->target);
  elf_file_close(self->runtime);
  g_aligned_free(self);
}
