// Start-up of the linked runtime, the one that `clang -fmemory-profile` links into a program.
#pragma once

#include "runtime/start.h"

void mp_linked_start(void);
