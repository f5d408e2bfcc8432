// Copies the files of a process that its profile's paths would not lead to: those in another root,
// and those that have been replaced. See KEPT_MODULES in symbolize/locator.h.
#pragma once

#include "divert/address_space.h"
#include "live/held_ledger.h"

// `folder` is the profiles'. What is there already stays.
void keep_modules(const struct address_space *space, const char *folder);

// The same for those that a ledger lists, which may have been unloaded. `root` is the process's.
void keep_listed_modules(const struct held_ledger *ledger, int root, const char *folder);
