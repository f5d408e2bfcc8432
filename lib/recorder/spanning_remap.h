// mremap() for a range that spans several regions of the memory map. The kernel refuses that with
// EFAULT. The marks of `--idle` (watches.h) keep mappings apart that it would have merged, and once
// both have pages it never merges them, even without the marks. So this moves each region in turn.
//
// Context:   any. It takes no lock, and copies no page.
#pragma once

#include "base/compiler.h"

// Takes mremap()'s arguments, with sizes in whole pages. All of `old` must be mapped. Returns the
// new start, or a negated errno value, in which case `old` is as it was.
long mp_spanning_remap(struct mp_range old, size_t size, long flags, uintptr_t wanted);
