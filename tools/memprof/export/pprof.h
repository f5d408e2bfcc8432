// What the export to pprof shares with the server of --listen: the four sample types of a Go
// program's heap profile.
#pragma once

#include "export/pprof_message.h"

// Adds these four types to a profile, and with `has_idle` the idle bytes.
void pprof_add_served_types(struct pprof_message *message, enum pprof_column shown_first,
                            bool has_idle);

// Returns a stack's value for one of them.
int64_t pprof_go_value(const struct analysis *analysis, uint32_t stack, enum pprof_column column);
