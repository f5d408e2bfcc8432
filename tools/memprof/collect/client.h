// One image of one process while the tool holds its ledger: its requests, its timed snapshots, and
// its profile when it has ended.
//
// The work comes in steps, so that a few threads can serve many images. No step waits for a
// process.
//
// Ownership: one thread at a time, apart from the three flags, which another sets before it
// wake_count. Invariant: it writes only into the recording's folder, under a name that the tool has
// chosen, and
//            replaces no file but its own.
#pragma once

#include "collect/liveness_page.h"
#include "collect/process_monitor.h"
#include "collect/process_registry.h"
#include "collect/recording.h"

enum client_need { CLIENT_NO_FILE, CLIENT_SNAPSHOT, CLIENT_LAST_FILE };

struct client {
  struct shared_ledger ledger;
  struct process_monitor monitor;
  struct process_registry *registry;
  struct liveness_page *liveness_page;
  const struct recording *recording;
  pid_t own_id; // From the kernel, for its files' names.
  uid_t user;
  bool is_attached; // What was there before cannot be told apart, so it gets no pictures.
  bool is_replaced, is_released, is_file_wanted;

  // The results of a step.
  enum client_need need;
  gint64 due; // When it needs client_attend() at the latest, by g_get_monotonic_time().
  // Once it needs its last file. Whoever has waited for the process may fill in the last two.
  bool has_ended;
  int status; // As from monitor_wait_status().
  uint64_t last_peak_resident_size;

  gint64 began;
  uint64_t next_poll, next_dump, ended; // Milliseconds since then.
  uint64_t identity;
  bool has_bad_identity, has_file;
  uint32_t answered, polls_answered;
  struct taken_snapshot *requested; // For the request `answered`, until it is written.
  struct mp_timed_sample_cost sample_cost;
  bool is_peak_current;
  struct mp_file_stamp last_file;
  struct mp_series series;
  bool is_over;
  const char *wanted_name; // Interned. It is stored before `is_file_wanted` is released.
};

// Whether it needs client_attend() before that is due.
bool client_is_asked(const struct client *self);

// The quick step: answers requests, takes a reading if it is time, and sets `need` and `due`.
// `client_count` is how many the caller serves, which spreads the readings.
void client_attend(struct client *self, size_t client_count);

// The slow steps, for CLIENT_SNAPSHOT and CLIENT_LAST_FILE. The second returns 0, or why the
// profile could not be written. The run's last profile lists the debts of the roll.
void client_write_snapshot(struct client *self);
int client_finish(struct client *self, bool is_last_of_run);

// All the steps, for the only image of a recording. Returns what client_finish() does.
int client_run(struct client *self);

// For any one thread at a time. The third adds nothing for an image that has ended or has no file.
enum { CLIENT_TIMEOUT = 30 * G_USEC_PER_SEC };
void client_ask_for_file(struct client *self);
bool client_has_answered(const struct client *self);
void client_add_path(const struct client *self, GPtrArray *paths);

// A sentence on a result of client_finish(). Free it with g_free().
char *client_error_message(const struct client *self, int error);
