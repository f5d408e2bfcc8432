// Gives the x86-64 code access to all that the Zydis decoder knows about an instruction.
#pragma once

#include "detour/code.h"

#include <Zydis/Zydis.h>

// `instruction` comes from decode_at(), so decoding it again cannot fail.
ZydisDecodedInstruction parts_of(const struct instruction *instruction);
