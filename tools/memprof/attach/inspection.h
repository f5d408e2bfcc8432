// Inspects a process that is being recorded: writes a profile of this moment, with a leak scan and
// an RSS sample, from a copy of its ledger.
//
// Invariant: the process is only read, and is asked for nothing. So the right to trace it is all
//            that is needed, whether or not it has a collector.
#pragma once

#include "collect/process_monitor.h"
#include "image/live.h"
#include "support/failure.h"

// It must not be moved while it is open.
struct inspected_process {
  struct process_monitor monitor;
  int thread_folder; // In /proc, of a thread that has not ended.
  struct live_image live;
  uintptr_t facts; // The address of the runtime's mp_scan_facts, or 0 if it is not being recorded.
  uintptr_t attached_facts; // The same for a runtime that `memprof attach` has started.
  struct memprof_free_memory free_memory[MEMPROF_ALLOCATOR_COUNT]; // For its profile.
};

// Opens any process, recorded or not. `inspection` starts as zeros. Close it in any case.
bool inspection_open(struct inspected_process *inspection, pid_t id, GError **error);
void inspection_close(struct inspected_process *inspection);

// Returns the path of the process's next inspection in `folder`. Free it with g_free().
char *inspection_path(pid_t id, const char *folder);

// Writes the profile of a recorded process. The scan may keep temporary data in `folder`.
bool inspection_write_recorded(struct inspected_process *inspection, const char *folder,
                               const char *path, GError **error);
