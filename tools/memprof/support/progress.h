// Shows progress on stderr, once the work has taken more than a second.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Cheap enough to call for each step. On a terminal one line is rewritten in place.
void progress_show(const char *activity, size_t done, size_t total);

// Call before printing anything else.
void progress_clear(void);

// Turn progress off while a process is being recorded, since the tool then has several threads.
void progress_allow(bool is_allowed);
