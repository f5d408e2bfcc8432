// Inspects a heap that was not recorded, or only since we attached: takes the image of a running
// process or opens a core, analyses it (walked_scan.h), and writes the profile.
//
// Invariant: a running process is only read. The profile is written whole or not at all.
#pragma once

#include "attach/module_files.h"
#include "image/copy.h"
#include "image/core.h"
#include "inspect/walked_scan.h"

// The caller sets the first three fields, and the rest start as zeros. It must not be moved.
struct heap_inspection {
  const char *folder;                 // The last choice for temporary files.
  const struct search_places *places; // Where else to look for a core's binaries.
  bool may_restart_timeouts;          // As in struct pause.

  pid_t id; // Of the process. 0 if a core does not say.
  struct process_copy copy;
  struct core_image core;

  // For this folder only.
  const struct stored_image *stored; // That of `copy` or of `core`.
  bool is_uncopied;
  const char *folders[4];
  struct module_files files;
  struct recorded_scan records; // Has a ledger only if we are attached.
  struct typer *typer;
  struct walked_scan walked;
};

// Copies a running process, and walks its heap. `live` has its threads, and must stay open until
// the profile is written. `attached_facts` is the address of the mp_scan_facts of the runtime that
// we have attached, or 0. We may detach once this has returned. An error does not name the process.
bool heap_inspection_copy(struct heap_inspection *self, struct live_image *live,
                          uint64_t attached_facts, GError **error);

// After heap_inspection_copy() has failed: prepares a profile with the parts of the RSS alone.
// Returns false if the process has ended or called exec.
bool heap_inspection_skip_heap(struct heap_inspection *self, struct live_image *live);

// Opens a core, and walks its heap. An error names the file.
bool heap_inspection_open_core(struct heap_inspection *self, const char *path, GError **error);

// Analyses the heap, and writes the profile to `path`. If we were attached, `path` has the
// recording's final profile, and the inspection is added to that.
bool heap_inspection_write(struct heap_inspection *self, const char *path, GError **error);

// Call it in any case.
void heap_inspection_close(struct heap_inspection *self);
