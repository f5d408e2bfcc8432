// Puts code into the padding after a module's own code, which needs no new mapping in the process.
//
// Invariant: the finishing code (os/interruption.h) always takes the last bytes of the padding, so
//            writing it again does not disturb a thread that is running it.
#pragma once

#include "image/live.h"

// Finds `size` unused bytes at the end of the last page of a code segment. Returns 0 if there are
// none, or if `module` is NULL.
uint64_t padding_find(const struct live_image *live, const struct image_module *module,
                      size_t size);

// For a process that has none of our code. If the stop has cut this thread's transfer short, writes
// the finishing code into the process and returns its address. Returns 0, and writes nothing, if
// the thread does not need the code or must not run it.
uint64_t padding_supply_finishing_code(const struct live_image *live,
                                       const struct mp_tracee *tracee);
