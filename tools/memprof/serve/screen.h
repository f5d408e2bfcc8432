// The curses screen of `memprof top`: a table of sites, or the stack of the selected site.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "serve/watch.h"

struct screen {
  enum column column;
  bool shows_stack, follows_site;
  uint64_t idle_status; // A memprof_idle_status, as of the last snapshot.
  uint64_t site;        // The key of the selected site, which the cursor follows.
  int row, first_row, first_call;
};

// Fails unless standard input and output are a terminal that curses knows.
bool screen_check(GError **error);
void screen_open(void);
void screen_close(void);

void screen_draw(struct screen *screen, struct watch *watch);

// Waits up to `milliseconds` for a key, and acts on it. Returns false for the key that quits.
bool screen_take_key(struct screen *screen, struct watch *watch, int milliseconds);
