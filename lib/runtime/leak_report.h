// Reports on a leak scan inside the process, for __lsan_do_leak_check() and its recoverable form.
// The program needs the answer at once, with its suppressions applied, so this is the one place
// where the runtime analyses a scan. Frames are named by llvm-symbolizer, as in LeakSanitizer.
//
// Context: under the dump's lock, on a side stack, with signals blocked.
#pragma once

#include "recorder/ledger.h"

// The results of a check. They differ from mp_dump()'s errno values.
enum {
  MP_NO_LEAKS = 0,
  MP_LEAKS_FOUND = -1,
  MP_LEAKS_UNKNOWN = -2, // There was no scan.
  MP_LEAKS_UNNAMED = -3, // Blocks are lost, and a suppression might match a frame that has no name.
};

// Prints the lost blocks that are in the ledger and not suppressed on stderr, in LeakSanitizer's
// layout. Returns one of the results above.
int mp_leak_report(const struct mp_ledger *ledger);
