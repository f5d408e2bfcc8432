// Records an allocator that is built into the program, by installing the detours that the collector
// has planned.
#pragma once

// Call once, after mp_runtime_start().
void mp_built_in_start(void);
