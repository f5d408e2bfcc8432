// Who writes this process's profile: the collector, from the shared ledger, or the process itself.
// Everything that differs between the two cases is in one table, `struct mp_writer`.
//
// The collector writes if it has given the process a ledger and is still there. It can go away at
// any moment, so call mp_writer() for each use. The process then writes until it forks or execs.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
//            RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
// Context:   safe in a signal handler.
#pragma once

#include "recorder/ledger.h"
#include "resident/rss_schedule.h"
#include "runtime/dump.h"

enum mp_limit_check {
  MP_CHECK_DONE,
  MP_CHECK_PUT_OFF,    // The writer is busy, and the check is not urgent enough to wait for that.
  MP_CHECK_UNANSWERED, // The collector is stopped, starved of CPU time or held up by a disk.
};

struct mp_writer {
  // Whether the writer can write the profile after the process has died. The process then needs no
  // signal handlers or checkpoints for that, and leaves timed dumps to the writer too.
  bool outlives_process;
  // Whether the writer learns of each child that loads the runtime; see
  // protocol/pending_children.h.
  bool sees_children;

  // Returns the RSS in bytes for the timeline. It is NULL if the writer fills that in later.
  uint64_t (*timeline_rss)(void);
  // Polls the RSS, and takes an RSS sample if one is due.
  void (*poll_rss)(struct mp_ledger *ledger, enum mp_rss_trigger trigger);
  // Does a limit check (resident/limit_schedule.h).
  enum mp_limit_check (*check_limit)(struct mp_ledger *ledger, uint64_t coming, bool is_urgent);
  // The last step of a dump. It is called with the other threads paused, resumes them, and sets
  // `dump->error`. It returns false, with the threads still paused, if the process must write.
  bool (*write)(struct mp_dump *dump);
};

MP_SHARED const struct mp_writer mp_process_writer;

// Returns the current writer. This is the only place that chooses between the two.
const struct mp_writer *mp_writer(void);

// Keeps enough address space mapped for the process to take a snapshot of all stacks so far, even
// once memory has run out. Does nothing while a dump is in progress.
void mp_keep_snapshot_reserve(void);

// Forgets the parent's reserve, which another thread may have been changing.
void mp_process_writer_after_fork(void);

// Returns the size in bytes of the latest profile that the process has written.
uint64_t mp_last_profile_size(void);
