// Records an allocator that is built into the program, by installing the detours that the collector
// has planned.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
#pragma once

// Call once, after mp_runtime_start().
void mp_built_in_start(void);
