// Copies a process's command line into its ledger, as it is in the process's memory now. Programs
// overwrite their arguments to hide a password, or to set the *title* that ps shows.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
// Invariant: anything that looks like a secret is masked first, and no environment variable is
//            copied. The program's name stays as it was first stored. Once a title has replaced
//            that name, no arguments are stored.
// Context:   safe in a signal handler. The process and the collector both call it.
#pragma once

#include "ledger/layout.h"

struct mp_argument_area {
  const char *bytes;
  size_t size;     // Includes the environment's memory, since a long title may extend into it.
  size_t own_size; // The size that the arguments had at start-up.
};

// Stores the title as that of the heap's peak, so that mp_command_store() no longer replaces it.
// A process that still has `first_title`, the one that it began with, keeps getting its latest.
void mp_command_store_peak_title(struct mp_ledger_header *header, struct mp_argument_area area,
                                 const char *first_title, uint64_t heap_size);

// Stores the program's name and title, and optionally the arguments.
void mp_command_store(struct mp_ledger_header *header, struct mp_argument_area area,
                      bool with_arguments);
