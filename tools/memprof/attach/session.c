#include "attach/session.h"

#include "attach/filters.h"
#include "attach/stub.h"

#include <string.h>

// A start is repeated after clearing a stale session, or if the place for the slots was taken. A
// hook takes microseconds, so a thread that is still in one after HOOK_TIMEOUT is blocked or has
// ended. Signal frames are looked for in the innermost STACK_WORDS of a stack.
enum { START_TRIES = 4, HOOK_TIMEOUT = 3 * G_USEC_PER_SEC, STACK_WORDS = 4096 };

static void send_handover(void *context, int socket) {
  struct session *self = context;
  const GArray *allocators = self->target->allocators;
  memset(&self->plan, 0, sizeof self->plan);
  live_image_refresh(&self->target->live);
  plan_lay_out(&self->plan, &self->target->live.image,
               (const struct loaded_allocator *)allocators->data, allocators->len, self->prologues);
  self->plan.sample_interval = self->sample_interval;
  self->plan.depth_limit = self->depth_limit;
  self->plan.class_size = 0; // Only RSS samples need it.
  hand_over(socket, self->ledger, self->liveness_page, &self->plan);
}

static bool call_runtime(struct session *self, enum mp_remote_operation kind, GError **error) {
  const struct remote_request request = {&self->call, self->runtime,
                                         kind == MP_REMOTE_START ? send_handover : NULL, self};
  self->call.operation = kind;
  return make_remote_call(self->target, &request, error);
}

bool session_prepare(struct session *self, GError **error) {
  for (int tries = 0; tries < START_TRIES; tries++) {
    if (!call_runtime(self, MP_REMOTE_START, error))
      return false;
    if (self->call.outcome == MP_OUTCOME_DONE)
      return true;
    if (self->call.outcome == MP_OUTCOME_BUSY)
      return FAILURE(error, "another memprof is attached to it; end that one first");
    if (self->call.outcome == MP_OUTCOME_STALE && !session_end(self, error))
      return false;
  }
  return FAILURE(error, "the profiler could not start in it, for lack of memory or descriptors");
}

// For an address inside a prologue that a jump will overwrite, returns the matching address in the
// trampoline. Otherwise returns 0.
static uint64_t moved_address(const struct session *self, uint64_t address) {
  const struct mp_slot *slot = self->plan.slots;
  for (const struct mp_area *area = self->plan.areas;
       area < self->plan.areas + self->plan.area_count; slot += area++->count) {
    if (address - area->start + ((uint64_t)1 << 31) >= (uint64_t)1 << 32)
      continue;
    for (size_t index = 0; index < area->count; index++) {
      const uint64_t offset = address - slot[index].entry;
      const uint8_t *moved_to = self->prologues[slot - self->plan.slots + index]->moved_to;
      if (offset < MP_JUMP_SIZE && moved_to[offset])
        return area->start + index * sizeof *slot + offsetof(struct mp_slot, trampoline) +
               moved_to[offset];
    }
  }
  return 0;
}

// Moves a thread that is inside a prologue to the trampoline. A signal handler may be about to
// return into a prologue too, so the saved PCs in signal frames are also moved.
static void move_out_of_prologues(const struct session *self, struct mp_tracee *thread) {
  const struct process_image *image = &self->target->live.image;
  struct mp_stopped_state state = thread->stopped;
  const uint64_t bottom = mp_round_down(MP_STOPPED_SP(&state), sizeof(uint64_t));
  uint64_t words[STACK_WORDS], moved;
  if (thread->state == MP_TRACEE_STOPPED &&
      (MP_STOPPED_PC(&state) = moved_address(self, MP_STOPPED_PC(&state))))
    mp_tracee_set_state(thread, &state);
  const size_t count = image_read_words(image, bottom, words, MP_COUNT(words));
  for (size_t at = 0, place; at < count; at++)
    if ((place = find_interrupted_pc(words, count, at, self->target->signal_return)) &&
        (moved = moved_address(self, words[place])))
      image_write(image, bottom + place * sizeof *words, &moved, sizeof moved);
}

static bool write_jumps(void *context) {
  const struct session *self = context;
  const struct process_image *image = &self->target->live.image;
  const uint64_t number = (uint64_t)g_random_int() << 30 | g_random_int() | 1;
  MP_FOR_EACH_TRACEE(thread, image->threads) {
    if (thread->state != MP_TRACEE_UNTRACED)
      move_out_of_prologues(self, thread);
  }
  if (!mp_stopper_none_has_woken(image->threads))
    return false;
  for (const struct mp_slot *slot = self->plan.slots; slot->entry; slot++)
    if (!image_write(image, slot->entry, slot->jump, MP_JUMP_SIZE))
      self->ledger->header->run.flags |= MEMPROF_RUN_FOREIGN_ALLOCATOR;
  image_write(image, self->call.session, &number, sizeof number);
  return true;
}

bool session_begin(struct session *self, GError **error) {
  struct target *target = self->target;
  return with_all_stopped(target->live.image.threads, write_jumps, self, &target->longest_stop,
                          error);
}

// Removes any jump into our slots, including one that an earlier, killed tool wrote.
static void restore_prologue(const struct process_image *image, uint64_t entry,
                             const struct prologue *prologue) {
  uint8_t jump[MP_JUMP_SIZE];
  const struct image_region *destination =
      image_read(image, entry, jump, sizeof jump)
          ? image_region_at(image, apparent_target(jump, entry))
          : NULL;
  if (destination && g_str_equal(destination->path, "/memfd:" MP_SLOTS_NAME))
    image_write(image, entry, prologue->bytes, MP_JUMP_SIZE);
}

static bool remove_jumps(void *context) {
  const struct session *self = context;
  const struct target *target = self->target;
  if (!mp_stopper_none_has_woken(target->live.image.threads))
    return false;
  FOR_EACH_IN_ARRAY(struct loaded_allocator, loaded, target->allocators) {
    FOR_EACH_IN_ARRAY(struct prologue, prologue, loaded->allocator->prologues) {
      restore_prologue(&target->live.image, loaded->bias + prologue->entry, prologue);
    }
  }
  return true;
}

// `inner_id` is a thread's id in the process's own pid namespace, which may not be ours.
static bool has_thread(const struct target *target, uint32_t inner_id) {
  g_autoptr(GArray) ids = list_thread_ids(target->live.image.threads);
  FOR_EACH_IN_ARRAY(int, outer_id, ids) {
    char status[MP_STATUS_CAPACITY];
    mp_stopper_read_status(target->live.image.threads, *outer_id, status);
    const pid_t id = innermost_id(status);
    if (!id || (uint32_t)id == inner_id)
      return true;
  }
  return false;
}

// Waits until no thread is inside a hook. A thread that has ended inside a hook does not count.
static bool await_last_hooks(const struct session *self) {
  const struct process_image *image = &self->target->live.image;
  const uint64_t entries = self->call.thread_table + offsetof(struct mp_thread_table, threads);
  const int64_t began = mp_stopper_now();
  uint32_t count = 0;
  image_read(image, self->call.thread_table, &count, sizeof count);
  if (count > MP_ATTACHED_THREAD_CAPACITY)
    self->ledger->header->run.flags |= MEMPROF_RUN_FOREIGN_ALLOCATOR;
  for (size_t index = 0; index < MIN(count, MP_ATTACHED_THREAD_CAPACITY); index++)
    for (struct mp_attached_thread entry;
         image_read(image, entries + index * sizeof entry, &entry, sizeof entry) && entry.calls;
         g_usleep(200)) {
      if (mp_stopper_now() - began < HOOK_TIMEOUT)
        continue;
      if (has_thread(self->target, entry.id))
        return false;
      break;
    }
  return true;
}

// Recording ends at once, even if it takes a while until the threads can be stopped.
static bool leave(struct session *self, GError **error) {
  struct target *target = self->target;
  image_write(&target->live.image, self->call.session, &(uint64_t){0}, sizeof(uint64_t));
  live_image_refresh(&target->live);
  if (!with_all_stopped(target->live.image.threads, remove_jumps, self, &target->longest_stop,
                        error))
    return false;
  if (!await_last_hooks(self))
    return FAILURE(error, "a thread of it does not come back from the allocator");
  if (!check_filters(target->live.image.threads, target->needs_marks, NULL))
    return FAILURE(error, "it has entered a sandbox");
  return call_runtime(self, MP_REMOTE_CLEAR, error);
}

bool session_end(struct session *self, GError **error) {
  g_autoptr(GError) failure = NULL;
  return !target_is_there(self->target) || leave(self, &failure) ||
         !target_is_there(self->target) ||
         FAILURE(error,
                 "%s. It records no more, but keeps the profiler's memory until the next attach",
                 failure->message);
}
