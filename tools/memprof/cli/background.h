// Lets `memprof run` follow a command that daemonizes. Whoever started the tool waits for it to
// exit, as it would have for the command. So the tool forks, and its child goes on collecting.
#pragma once

#include "cli/recording.h"
#include "collect/collector.h"
#include "launch/child.h"

// Call once the command has ended. If processes that it started are to be followed, this reaps the
// command, leaves the collector and the server to a background process, and returns true. The
// caller must then use neither again. Otherwise the caller finishes the collector as usual.
bool continue_in_background(struct recorder *recorder, struct collector *collector,
                            struct child *child);
