#include "attach/session.h"

#include "attach/filters.h"
#include "attach/stopping.h"
#include "attach/stub.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { START_TRIES = 4, LEAVING_PATIENCE = 3 * G_USEC_PER_SEC, STACK_WORDS = 4096 };

static void send_handover(void *context, int socket) {
  struct session *self = context;
  const GArray *allocators = self->target->allocators;
  memset(&self->plan, 0, sizeof self->plan);
  address_space_update(&self->target->process.space);
  plan_lay_out(&self->plan, &self->target->process.space,
               (const struct loaded_allocator *)allocators->data, allocators->len, self->prologues);
  self->plan.sample_interval = self->sample_interval;
  self->plan.depth_limit = self->depth_limit;
  self->plan.class_size = 0; // Only pictures need it.
  hand_over(socket, self->ledger, self->liveness_page, &self->plan);
}

static bool visit_for(struct session *self, enum mp_remote_operation kind, GError **error) {
  struct errand errand = {self->visit, self->runtime,
                          kind == MP_REMOTE_START ? send_handover : NULL, self};
  errand.visit.operation = kind;
  const bool is_done = make_remote_call(self->target, &errand, error);
  self->visit = errand.visit;
  return is_done;
}

bool session_prepare(struct session *self, GError **error) {
  for (int tries = 0; tries < START_TRIES; tries++) {
    if (!visit_for(self, MP_REMOTE_START, error))
      return false;
    if (self->visit.outcome == MP_OUTCOME_DONE)
      return true;
    if (self->visit.outcome == MP_OUTCOME_BUSY)
      return FAILURE(error, "another memprof is attached to it; end that one first");
    if (self->visit.outcome == MP_OUTCOME_STALE && !session_end(self, error))
      return false;
  }
  return FAILURE(error, "the profiler could not start in it, for lack of memory or descriptors");
}

// The same place in the trampoline, for one in the middle of a prologue. Otherwise 0.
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

// A signal handler may be about to return into one too.
static void move_out_of_prologues(const struct session *self, struct tracee *thread) {
  const struct address_space *space = &self->target->process.space;
  struct mp_stopped_state state = thread->stopped;
  const uint64_t bottom = mp_round_down(MP_STOPPED_SP(&state), sizeof(uint64_t));
  uint64_t words[STACK_WORDS], moved;
  if (thread->state == TRACEE_STOPPED &&
      (MP_STOPPED_PC(&state) = moved_address(self, MP_STOPPED_PC(&state))))
    tracee_set_state(thread, &state);
  const ssize_t size = pread(space->memory, words, sizeof words, (off_t)bottom);
  const size_t count = (size_t)MAX(size, 0) / sizeof *words;
  for (size_t at = 0, place; at < count; at++)
    if ((place = find_interrupted_pc(words, count, at, self->target->signal_return)) &&
        (moved = moved_address(self, words[place])))
      memory_write(space, bottom + place * sizeof *words, &moved, sizeof moved);
}

static bool write_jumps(void *context, struct stopped_threads *threads) {
  const struct session *self = context;
  const struct address_space *space = &self->target->process.space;
  const uint64_t number = (uint64_t)g_random_int() << 30 | g_random_int() | 1;
  FOR_EACH_TRACEE(thread, threads) {
    if (thread->state != TRACEE_GONE)
      move_out_of_prologues(self, thread);
  }
  if (!threads_have_kept_waiting(threads))
    return false;
  for (const struct mp_slot *slot = self->plan.slots; slot->entry; slot++)
    if (!memory_write(space, slot->entry, slot->jump, MP_JUMP_SIZE))
      self->ledger->header->run.flags |= MEMPROF_RUN_FOREIGN_ALLOCATOR;
  memory_write(space, self->visit.session, &number, sizeof number);
  return true;
}

bool session_begin(struct session *self, GError **error) {
  struct target *target = self->target;
  return with_all_stopped(&target->process, write_jumps, self, &target->longest_stop, error);
}

// It may be an earlier tool's jump.
static void restore_prologue(const struct address_space *space, uint64_t entry,
                             const struct prologue *prologue) {
  uint8_t jump[MP_JUMP_SIZE];
  const struct mapping *destination = memory_read(space, entry, jump, sizeof jump)
                                          ? mapping_at(space, apparent_target(jump, entry))
                                          : NULL;
  if (destination && g_str_equal(destination->path, "/memfd:" MP_SLOTS_NAME))
    memory_write(space, entry, prologue->bytes, MP_JUMP_SIZE);
}

static bool remove_jumps(void *context, struct stopped_threads *threads) {
  const struct session *self = context;
  const struct target *target = self->target;
  if (!threads_have_kept_waiting(threads))
    return false;
  for (size_t index = 0; index < target->allocators->len; index++) {
    const struct loaded_allocator *loaded =
        &g_array_index(target->allocators, struct loaded_allocator, index);
    for (size_t number = 0; number < loaded->allocator->prologues->len; number++) {
      const struct prologue *prologue =
          &g_array_index(loaded->allocator->prologues, struct prologue, number);
      restore_prologue(&target->process.space, loaded->bias + prologue->entry, prologue);
    }
  }
  return true;
}

// The process may know its threads by other ids than we do.
static bool has_thread(const struct target *target, uint32_t inner_id) {
  g_autoptr(GArray) ids = list_threads(target->monitor.folder);
  for (size_t index = 0; index < ids->len; index++) {
    char status[MP_STATUS_CAPACITY];
    monitor_thread_status(&target->monitor, g_array_index(ids, pid_t, index), status);
    const pid_t id = innermost_id(status);
    if (!id || (uint32_t)id == inner_id)
      return true;
  }
  return false;
}

// A thread may have ended inside a hook.
static bool await_last_hooks(const struct session *self) {
  const struct address_space *space = &self->target->process.space;
  const uint64_t entries = self->visit.thread_table + offsetof(struct mp_thread_table, threads);
  const gint64 began = g_get_monotonic_time();
  uint32_t count = 0;
  memory_read(space, self->visit.thread_table, &count, sizeof count);
  if (count > MP_ATTACHED_THREAD_CAPACITY)
    self->ledger->header->run.flags |= MEMPROF_RUN_FOREIGN_ALLOCATOR;
  for (size_t index = 0; index < MIN(count, MP_ATTACHED_THREAD_CAPACITY); index++)
    for (struct mp_attached_thread entry;
         memory_read(space, entries + index * sizeof entry, &entry, sizeof entry) && entry.calls;
         g_usleep(200)) {
      if (g_get_monotonic_time() - began < LEAVING_PATIENCE)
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
  memory_write(&target->process.space, self->visit.session, &(uint64_t){0}, sizeof(uint64_t));
  address_space_update(&target->process.space);
  if (!with_all_stopped(&target->process, remove_jumps, self, &target->longest_stop, error))
    return false;
  if (!await_last_hooks(self))
    return FAILURE(error, "a thread of it does not come back from the allocator");
  if (!check_filters(&target->process, &target->monitor, NULL))
    return FAILURE(error, "it has entered a sandbox");
  return visit_for(self, MP_REMOTE_CLEAR, error);
}

bool session_end(struct session *self, GError **error) {
  g_autoptr(GError) failure = NULL;
  return !target_is_there(self->target) || leave(self, &failure) ||
         !target_is_there(self->target) ||
         FAILURE(error,
                 "%s. It records no more, but keeps the profiler's memory until the next attach",
                 failure->message);
}
