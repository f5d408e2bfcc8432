// The steps that `memprof attach` and `memprof top` share: attaching, waiting for Ctrl-C, and
// detaching.
#pragma once

#include "attach/attachment.h"
#include "cli/recording.h"

// Parses `operands`, which must be exactly one process id.
bool parse_process_id(char **operands, pid_t *id, GError **error);

// Attaches to the process. It blocks the signals that would end the tool, so that the tool can
// detach first.
struct attachment *attach_to(pid_t id, const struct recording *recording, GError **error);

// Waits up to this long, under a second, for such a signal. Returns false if one has arrived, or
// the process is gone.
bool should_stay(struct attachment *attachment, uint64_t milliseconds);

// Detaches, and unblocks the signals. If anything fails, it prints why and returns false.
bool leave(struct attachment *attachment);
