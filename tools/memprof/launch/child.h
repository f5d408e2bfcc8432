// Runs the profiled command as a child, so that its streams, signals, job control and exit status
// behave as if the tool were not there.
//
// Terms:     program image: a process between two execs.
//            successor: the process that the command has named by MAINPID= (notify_relay.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
#pragma once

#include "launch/notify_relay.h"
#include "ledger/layout.h"
#include "support/failure.h"

#include <signal.h>
#include <stdint.h>

struct child {
  // The command, and a helper process by which we learn whether a signal went to the whole process
  // group; see child.c.
  pid_t id, probe;
  int probe_socket;
  struct notify_relay *notify; // NULL unless a service manager expects messages.
  int signals;                 // With `notify`: a signalfd, only to wait on.
  bool is_told_to_end;
  // Optional. Called for a SIGTERM that is not relayed because we are init; see init_role.h.
  void (*on_ignored_stop)(void *context);
  void *context;
  sigset_t original_mask;
  int status; // As from waitpid().
  uint64_t peak_resident_size;
  bool has_timed_out; // Whether the program `timeout` has sent us a signal.
};

// Starts the command, and closes our copies of the `inherited` descriptors; see descriptors.h. Our
// signals stay blocked until child_forget(). A program that cannot load the runtime starts without
// it.
bool child_start(struct child *child, char **command, char **environment, const GArray *inherited,
                 GError **error);

// Relays signals and messages, and reaps orphans, until the command ends. The command then stays a
// zombie, so /proc still describes it.
void child_wait(struct child *child);

// Whether the command, which has ended, has named a successor.
bool child_has_successor(const struct child *child);

// Reaps the command. Its successor takes its place in `child`.
void child_pass_to_successor(struct child *child);

// Ends the probe. Call it after the last child_wait().
void child_stop_relaying(struct child *child);

// Reaps the command, and unblocks our signals.
void child_forget(const struct child *child);

// Whether the process with this /proc folder is our command, and ended in the program image that
// wrote the ledger. Only a zombie shows that, and only our own child is sure to remain one.
bool child_has_kept_image(int folder, const struct mp_ledger_header *header);

// If `tool` is a `memprof run`, returns the id of its command, and otherwise 0.
pid_t command_of_tool(pid_t tool);

// Returns the exit status, or dies of the signal that the command died of.
int end_like(int status);
