// The linked runtime's way in.
#pragma once

#include "runtime/start.h"

void mp_linked_start(void);
