// Keeps an inspection from getting another process killed, when memory is short on the machine or
// in a control group that the two share.
#pragma once

#include "support/failure.h"

// Makes the tool the OOM killer's first choice, which would otherwise be the largest process. Fails
// if too little memory is left to begin, since some control groups kill all their processes at
// once.
bool prepare_for_low_memory(GError **error);
