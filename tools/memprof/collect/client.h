// A *client* is one program image (a process between two execs) that shares its ledger with the
// collector. This module answers its requests, polls its RSS, and writes its timed and final
// profiles.
//
// The work is divided into steps that never wait for the process, so that a few threads can serve
// many clients.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
//            liveness page: shows that the collector is running (collect/liveness_page.h).
//            RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
// Threads:   for use by one thread at a time. Another thread may set `is_replaced`, `is_released`
//            or `is_file_wanted`, and must then wake the liveness page.
// Invariant: files are written only into the recording's folder, under names that the collector has
//            chosen, and replace only this client's own earlier profile.
#pragma once

#include "collect/liveness_page.h"
#include "collect/process_monitor.h"
#include "collect/process_registry.h"
#include "collect/recording.h"
#include "os/cgroup.h"

// Which slow step a client needs next: none, or writing a snapshot, or writing its final profile.
enum client_need { CLIENT_NO_FILE, CLIENT_SNAPSHOT, CLIENT_LAST_FILE };

// The best inspection so far, and when to make the next. Times are milliseconds since `began`.
struct kept_inspection {
  struct memprof_kept_inspection facts;
  GArray *rows; // Of memprof_holder: the retainers of the reachable blocks. NULL if none is kept.
  enum memprof_marking retention;
  GString *chunks; // The types and the waste.
  uint32_t answered, failures;
  uint64_t began, next_check, next_affordable, checked_size;
  uint64_t inspected_size; // The largest, by the ledger. A scan misses blocks inside realloc.
};

// What client_limit.c knows of the process's memory limit.
struct client_limit {
  char *membership; // See cgroups_membership(). NULL before the first reading.
  struct mp_memory_limit reading;
  uint64_t next_check, next_release; // Milliseconds since `began`.
  uint32_t checks_answered;
  bool has_oom_kill; // When the process ended, the kernel had counted a kill for lack of memory.
};

// The process as it was when its latest profile was written; see client_checkpoint.c.
struct client_checkpoint {
  uint64_t time, rss, heap_size;
  bool is_wanted; // An inspection is to be saved, whatever the budget.
};

// The memory map from the RSS sample that begins a dump, if the process has only the thread that
// waits in that dump. It saves the leak scan a second reading of `smaps`.
struct client_dump_map {
  struct mp_list regions; // Of image_region_details. Empty if there is none.
  uint32_t poll;          // The request that it was read for.
  uint64_t time;          // Milliseconds since `began`.
};

struct client {
  struct shared_ledger ledger;
  struct process_monitor monitor;
  struct process_registry *registry;
  struct liveness_page *liveness_page;
  const struct recording *recording;
  pid_t own_id; // The id in the process's own PID namespace, for file names.
  uid_t user;
  bool is_attached;      // The process ran before the recording began.
  bool is_replaced;      // True once the process has called exec.
  bool is_released;      // True once recording is over, although the process may run on.
  bool is_file_wanted;   // See client_ask_for_file().
  bool is_sample_wanted; // See client_await_rss_sample().

  // The results of a step.
  enum client_need need;
  gint64 due; // When it needs client_attend() at the latest, by g_get_monotonic_time().
  // Set with CLIENT_LAST_FILE. A caller that has reaped the process may overwrite `status` and
  // `last_peak_resident_size`.
  bool has_ended;
  int status; // As from monitor_wait_status().
  uint64_t last_peak_resident_size;

  bool has_passed_rss; // The RSS has reached the recording's `when_rss`. Any thread may read it.

  // The rest is private, except that the creator sets `began`.
  gint64 began;
  uint64_t next_poll, next_dump, ended; // Milliseconds since `began`.
  // Whether the last timed poll found that the process had not run since the one before.
  bool is_asleep;
  uint64_t last_measured; // When a timed poll last read /proc. Milliseconds since `began`.
  uint64_t identity;
  bool has_bad_identity, has_file;
  uint32_t answered, polls_answered;
  struct taken_snapshot *requested; // The snapshot for request `answered`, until it is written.
  struct mp_timed_sample_cost sample_cost;
  struct {
    struct memprof_free_memory rows[MEMPROF_ALLOCATOR_COUNT];
    uint64_t slack;                 // When the rows were measured.
    uint64_t dump_cost, timed_cost; // CPU microseconds so far.
  } free_memory;
  bool is_peak_current;
  uint64_t rss; // At the latest poll, without the profiler's memory.
  struct client_limit limit;
  struct client_checkpoint checkpoint;
  bool is_checkpointing;
  uint64_t next_rss_try; // See client_rss_trigger.c.
  unsigned rss_tries;
  uint64_t next_perf_map_search; // Milliseconds since `began`.
  struct mp_file_stamp last_file;
  struct mp_series series;
  struct client_dump_map dump_map;
  uint32_t scans_answered;
  struct memprof_holder *scan_rows; // The result of that leak scan, or NULL.
  size_t scan_row_count;
  GString *scan_chunks; // The types that it has found, or NULL.
  struct typer *typer;  // NULL before the first scan with types.
  struct kept_inspection kept;
  struct client_idle *idle; // See client_idle.h. NULL until it is needed.
  bool is_in_dump;          // Between the RSS poll that begins a dump and the request that ends it.
  bool is_over;
  const char *wanted_name; // The interned name of the file. Clearing `is_file_wanted` releases it.
};

// Takes the first RSS poll of a process that is connecting, and sets `own_id` from the same file.
void client_poll_first(struct client *self);

// Reads the process's memory limit. Call it before the process gets its ledger, so that it cannot
// grow unchecked, and free `limit.membership` if the client is then turned away.
void client_check_limit_first(struct client *self);

// From another thread: asks for an RSS sample, and waits until it has been taken.
void client_await_rss_sample(struct client *self);

// Whether the client needs client_attend() now, before its `due` time.
bool client_is_asked(const struct client *self);

// The quick step: answers requests, polls the RSS if that is due, and sets `need` and `due`.
// `client_count` is the number of clients that the caller serves; with many, polls are rarer.
void client_attend(struct client *self, size_t client_count);

// The slow step for CLIENT_SNAPSHOT: writes the profiles that were requested or are due.
void client_write_snapshot(struct client *self);

// The slow step for CLIENT_LAST_FILE. Returns 0 or an errno value. With `is_last_of_run`, the
// profile lists the run's missing processes.
int client_finish(struct client *self, bool is_last_of_run);

// Runs all the steps for a recording's only client. Returns the result of client_finish().
int client_run(struct client *self);

// How long to wait for client_has_answered(), in microseconds. A huge profile takes seconds.
enum { CLIENT_TIMEOUT = 30 * G_USEC_PER_SEC };

// Asks for the current profile to be written. This and the next two functions may be called from
// another thread, one at a time.
void client_ask_for_file(struct client *self);

// Whether that profile has been written, or the client has ended.
bool client_has_answered(const struct client *self);

// Adds the path of that profile to `paths`, unless the client has ended or has no file.
void client_add_path(const struct client *self, GPtrArray *paths);

// Returns a message for an error from client_finish(). Free it with g_free().
char *client_error_message(const struct client *self, int error);
