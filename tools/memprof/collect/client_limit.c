// Checks a client's memory limit (resident/limit_schedule.h), keeps the tool's own memory within
// it, and finds out whether the kernel has killed the process for memory.

#include "collect/client_steps.h"

#include "collect/cgroups.h"
#include "resident/limit_schedule.h"
#include "symbolize/namer.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

// Milliseconds between timed checks.
enum {
  RISING_SPACING = 5, // While the use would reach the limit within RISES_AHEAD checks.
  LIMITED_SPACING = 100,
  UNLIMITED_SPACING = 500, // Only to notice a new limit, or a move to another group.
  RISES_AHEAD = 64,
  RELEASE_SPACING = 1000,
};

// The tool's memory that the kernel cannot reclaim.
static uint64_t own_memory(void) {
  char status[MP_STATUS_CAPACITY];
  mp_status_read(AT_FDCWD, "/proc/self/status", status);
  return (mp_status_number(status, "RssAnon") + mp_status_number(status, "VmPTE")) * MP_KIB;
}

// Whether the process has neither died nor been sent SIGKILL.
static bool is_unharmed(const struct process_monitor *monitor) {
  char status[MP_STATUS_CAPACITY];
  g_autofree char *name = g_strconcat(monitor->thread, "status", NULL);
  mp_status_read(monitor->folder, name, status);
  const char *pending = strstr(status, "\nShdPnd:");
  return mp_status_number(status, "VmRSS") && pending &&
         !(g_ascii_strtoull(pending + strlen("\nShdPnd:"), NULL, 16) >> (SIGKILL - 1) & 1);
}

// Reads the limit, as it was at most `age` milliseconds ago. Returns false if the process is dying,
// when its group no longer shows what it used. A sleeping process is taken to be in the same group.
static bool read_limit(struct client *self, uint64_t age) {
  struct client_limit *state = &self->limit;
  g_autofree char *membership = age && self->is_asleep && state->membership
                                    ? g_strdup(state->membership)
                                    : cgroups_membership(&self->monitor);
  if (!membership)
    return false;
  const struct mp_memory_limit reading = cgroups_limit(membership, self->monitor.id, age);
  const bool is_news = !state->membership || reading.oom_kills != state->reading.oom_kills ||
                       reading.limit != state->reading.limit ||
                       !g_str_equal(membership, state->membership);
  if (is_news && state->membership && !is_unharmed(&self->monitor))
    return false;
  if (is_news) {
    g_free(state->membership);
    state->membership = g_steal_pointer(&membership);
  }
  state->reading = reading;
  return true;
}

void client_release_memory(struct client *self) {
  namer_close_modules(self->recording->namer);
  mp_map_set_caching(false);
  malloc_trim(0);
}

// Does a limit check. `coming` is as for mp_is_memory_short().
static void check(struct client *self, uint64_t age, uint64_t coming) {
  struct mp_ledger_header *header = self->ledger.header;
  struct client_limit *state = &self->limit;
  const struct mp_memory_limit *limit = &state->reading;
  const uint64_t used_before = limit->used, now = client_time(self);
  state->next_check = now + UNLIMITED_SPACING;
  if (MP_ACQUIRE(header->run.end) || !read_limit(self, age))
    return;
  client_inspect_at_rss(self, mp_is_memory_short(header, limit, coming));
  const bool is_shared = limit->limit && limit->group == cgroups_own_limit(LIMITED_SPACING).group,
             is_short = mp_is_memory_short(header, limit, coming);
  if (is_short && is_shared && now >= state->next_release) {
    client_release_memory(self);
    state->next_release = now + RELEASE_SPACING;
  }
  if (is_short && MP_ACQUIRE(header->run.identity) &&
      mp_is_share_stale(header, limit, client_poll_rss(self)))
    client_measure(self, MP_RSS_DUMP);
  const bool is_highest =
      limit->used > header->run.memory_used || limit->limit != header->run.memory_limit;
  mp_limit_check_conclude(header, limit, coming, is_shared && is_highest ? own_memory() : 0);
  const uint64_t step = client_rss_trigger_step(self);
  if (step && (!limit->limit || step < MP_LOAD(header->limit_notice.step)))
    MP_STORE(header->limit_notice.step, step);
  if (limit->limit)
    state->next_check = now + (used_before && mp_excess(limit->used, used_before) >
                                                  mp_room_under(limit) / RISES_AHEAD + MP_MIB / 4
                                   ? RISING_SPACING
                                   : LIMITED_SPACING);
}

void client_check_limit_first(struct client *self) { check(self, LIMITED_SPACING, 0); }

// The load pairs with the increment in ask_for_limit_check().
bool client_check_limit(struct client *self) {
  struct mp_limit_notice *notice = &self->ledger.header->limit_notice;
  const uint32_t asked = MP_ACQUIRE(notice->checks_asked);
  const bool is_asked = asked != self->limit.checks_answered;
  if (is_asked || client_time(self) >= self->limit.next_check)
    check(self,
          is_asked                    ? 0
          : self->limit.reading.limit ? RISING_SPACING
                                      : LIMITED_SPACING,
          is_asked ? MP_LOAD(notice->coming) : 0);
  self->limit.checks_answered = asked;
  return is_asked;
}

// The status of another's child may be unknown for now. The kernel counts a kill before it sends
// the signal.
void client_check_oom_kill(struct client *self) {
  struct client_limit *state = &self->limit;
  const bool may_be_killed = self->status < 0
                                 ? !MP_ACQUIRE(self->ledger.header->run.end)
                                 : WIFSIGNALED(self->status) && WTERMSIG(self->status) == SIGKILL;
  state->has_oom_kill =
      self->has_ended && !MP_LOAD(self->is_replaced) && may_be_killed &&
      state->reading.has_oom_kills &&
      cgroups_claim_oom_kill(state->membership, self->monitor.id, state->reading.oom_kills);
  g_clear_pointer(&state->membership, g_free);
}

uint64_t client_ledger_size(const struct client *self) {
  struct stat status;
  return fstat(self->ledger.descriptor, &status) ? 0 : (uint64_t)status.st_blocks * 512;
}

// Half of the room is left to the processes, which keep growing meanwhile.
bool client_has_room_for(const struct client *self, unsigned ledgers, uint64_t more) {
  if (!cgroups_own_limit(UNLIMITED_SPACING).limit && !self->limit.reading.limit)
    return true;
  const struct mp_memory_limit own = cgroups_own_limit(0);
  return ledgers * client_ledger_size(self) + more <= mp_room_under(&own) / 2;
}
