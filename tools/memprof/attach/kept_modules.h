// Copies the files of a process that its profile's paths would not lead to: those in another root,
// and those that have been replaced. See KEPT_MODULES in symbolize/locator.h.
#pragma once

#include "divert/address_space.h"

// `folder` is the profiles'. What is there already stays.
void keep_modules(const struct address_space *space, const char *folder);
