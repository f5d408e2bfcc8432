// Zydis's view of an instruction.
#pragma once

#include "detour/code.h"

#include <Zydis/Zydis.h>

// It has been decoded before, and so this cannot fail.
ZydisDecodedInstruction parts_of(const struct instruction *instruction);
