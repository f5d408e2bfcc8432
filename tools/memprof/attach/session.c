#include "attach/session.h"

#include "attach/filters.h"
#include "attach/stub.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define DOES_NOT_STOP "a thread of it does not stop, or has another tracer"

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
  hand_over(socket, self->ledger, self->beacon, &self->plan);
}

static bool visit_for(struct session *self, enum mp_errand kind, GError **error) {
  struct errand errand = {self->visit, self->runtime,
                          kind == MP_ERRAND_START ? send_handover : NULL, self};
  errand.visit.errand = kind;
  const bool is_done = visit_target(self->target, &errand, error);
  self->visit = errand.visit;
  return is_done;
}

bool session_prepare(struct session *self, GError **error) {
  for (int tries = 0; tries < START_TRIES; tries++) {
    if (!visit_for(self, MP_ERRAND_START, error))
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
  if ((MP_STOPPED_PC(&state) = moved_address(self, MP_STOPPED_PC(&state))))
    tracee_set_state(thread, &state);
  const ssize_t size = pread(space->memory, words, sizeof words, (off_t)bottom);
  const size_t count = (size_t)MAX(size, 0) / sizeof *words;
  for (size_t at = 0, place; at < count; at++)
    if ((place = find_interrupted_pc(words, count, at, self->target->signal_return)) &&
        (moved = moved_address(self, words[place])))
      memory_write(space, bottom + place * sizeof *words, &moved, sizeof moved);
}

static void write_jumps(void *context, struct tracee *threads, size_t count) {
  const struct session *self = context;
  const struct address_space *space = &self->target->process.space;
  const uint64_t number = (uint64_t)g_random_int() << 30 | g_random_int() | 1;
  for (struct tracee *thread = threads; thread < threads + count; thread++)
    if (thread->state != TRACEE_GONE)
      move_out_of_prologues(self, thread);
  for (const struct mp_slot *slot = self->plan.slots; slot->entry; slot++)
    if (!memory_write(space, slot->entry, slot->jump, MP_JUMP_SIZE))
      self->ledger->header->run.flags |= MEMPROF_RUN_FOREIGN_ALLOCATOR;
  memory_write(space, self->visit.session, &number, sizeof number);
}

bool session_begin(struct session *self, GError **error) {
  struct target *target = self->target;
  return with_all_stopped(&target->process, target->outside.folder, write_jumps, self,
                          &target->longest_stop) ||
         FAILURE(error, DOES_NOT_STOP "; try again");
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

struct leaving {
  const struct session *session;
  GArray *inside; // Of tracee: those that were in a hook.
};

static bool is_in_hook(const struct session *self, const struct tracee *thread) {
  g_autofree char *name = g_strdup_printf("task/%d", thread->id);
  uint64_t calls = 0;
  memory_read(&self->target->process.space,
              thread->stopped.thread_pointer + (uint64_t)self->visit.calls, &calls, sizeof calls);
  return calls && !faccessat(self->target->outside.folder, name, F_OK, 0);
}

static void remove_jumps(void *context, struct tracee *threads, size_t count) {
  const struct leaving *leaving = context;
  const struct target *target = leaving->session->target;
  memory_write(&target->process.space, leaving->session->visit.session, &(uint64_t){0},
               sizeof(uint64_t));
  for (size_t index = 0; index < target->allocators->len; index++) {
    const struct loaded_allocator *loaded =
        &g_array_index(target->allocators, struct loaded_allocator, index);
    for (size_t number = 0; number < loaded->allocator->prologues->len; number++) {
      const struct prologue *prologue =
          &g_array_index(loaded->allocator->prologues, struct prologue, number);
      restore_prologue(&target->process.space, loaded->bias + prologue->entry, prologue);
    }
  }
  for (struct tracee *thread = threads; thread < threads + count; thread++)
    if (thread->state != TRACEE_GONE && is_in_hook(leaving->session, thread))
      g_array_append_vals(leaving->inside, thread, 1);
}

static bool leave(struct session *self, GError **error) {
  struct target *target = self->target;
  g_autoptr(GArray) inside = g_array_new(FALSE, FALSE, sizeof(struct tracee));
  address_space_update(&target->process.space);
  if (!with_all_stopped(&target->process, target->outside.folder, remove_jumps,
                        &(struct leaving){self, inside}, &target->longest_stop)) {
    memory_write(&target->process.space, self->visit.session, &(uint64_t){0}, sizeof(uint64_t));
    return FAILURE(error, DOES_NOT_STOP);
  }
  const gint64 deadline = g_get_monotonic_time() + LEAVING_PATIENCE;
  for (size_t index = 0; index < inside->len; index++)
    for (; is_in_hook(self, &g_array_index(inside, struct tracee, index)); g_usleep(200))
      if (g_get_monotonic_time() > deadline)
        return FAILURE(error, "a thread of it does not come back from the allocator");
  if (!check_filters(&target->process, &target->outside, NULL))
    return FAILURE(error, "it has entered a sandbox");
  return visit_for(self, MP_ERRAND_CLEAR, error);
}

bool session_end(struct session *self, GError **error) {
  g_autoptr(GError) failure = NULL;
  return !target_is_there(self->target) || leave(self, &failure) ||
         !target_is_there(self->target) ||
         FAILURE(error,
                 "%s. It records no more, but keeps the profiler's memory until the next attach",
                 failure->message);
}
