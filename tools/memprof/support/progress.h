// Says on stderr what the tool is doing, once that has taken more than a second.
#pragma once

#include <stddef.h>

// Cheap enough to call for each step. On a terminal one line is rewritten in place.
void progress_show(const char *activity, size_t done, size_t total);

// Call before printing anything else.
void progress_clear(void);

// For a command that reads profiles again and again.
void progress_turn_off(void);
