// Stores a process's arguments and title in its ledger, as they stand in its memory now. Programs
// overwrite their arguments to hide a password, or to change what ps shows.
//
// Invariant: the ledger gets nothing unmasked, and nothing of the environment. The program's name
//            stays as it was first stored. Once a title has replaced it, no arguments are stored.
// Context:   safe in a signal handler. The process and the tool both call it.
#pragma once

#include "ledger/layout.h"

struct mp_argument_area {
  const char *bytes;
  size_t size;     // It includes a title that runs on into where the environment was.
  size_t own_size; // How much of that the arguments had at first.
};

void mp_command_store(struct mp_ledger_header *header, struct mp_argument_area area,
                      bool with_arguments);
