// The screen of `memprof top`.
#pragma once

#include "serve/watch.h"

struct screen {
  enum column column;
  bool shows_stack, follows_site;
  uint64_t site; // The key of the one that the user has moved to.
  int row, first_row, first_call;
};

bool screen_check(GError **error);
void screen_open(void);
void screen_close(void);

void screen_draw(struct screen *screen, struct watch *watch);

// Waits this long for a key. Returns false if it is the one to quit.
bool screen_take_key(struct screen *screen, struct watch *watch, int milliseconds);
