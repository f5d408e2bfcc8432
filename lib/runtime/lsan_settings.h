// What a program and its environment would tell LeakSanitizer: LSAN_OPTIONS, the suppressions, and
// the functions __lsan_default_options(), __lsan_default_suppressions() and __lsan_is_turned_off().
//
// The suppressions are kept as one text, which goes into the ledger and so into the profile. A
// mistake in them is noted in that text and not printed, since every process of a run would print
// it into output that a test may compare.
//
// Terms:   ledger: the memory in which a process records its figures (ledger/layout.h).
// Threads: after start-up, hold mp_dump_lock.
#pragma once

#include "recorder/ledger.h"

struct mp_lsan_settings {
  bool detect_leaks, leak_check_at_exit;
  int64_t exitcode;
  // Lines without comments or outer blanks, each ending in \n; see protocol/suppression_pattern.h.
  const char *suppressions;
};

MP_SHARED struct mp_lsan_settings mp_lsan;

// Reads the settings, and stores the suppressions in the ledger. Call once the runtime has started,
// since the program's functions may allocate.
void mp_lsan_settings_load(void);

// Copies the suppressions into a new ledger.
void mp_lsan_settings_store(struct mp_ledger *ledger);

// Notes that blocks which are lost from now on are no leaks, and why.
void mp_lsan_turn_off_at_exit(const char *reason);
