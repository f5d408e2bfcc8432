// What `attach` and `top` have in common.
#pragma once

#include "attach/attachment.h"
#include "cli/recording.h"

// `operands` must be one process id.
bool parse_process_id(char **operands, pid_t *id, GError **error);

// From then on the signals that would end us are only noted.
struct attachment *attach_to(pid_t id, const struct recording *recording, GError **error);

// Waits this long for one of them. Returns false if it has come, or the process is gone.
bool should_stay(struct attachment *attachment, uint64_t milliseconds);

// Returns false, having said why, if anything went wrong.
bool leave(struct attachment *attachment);
