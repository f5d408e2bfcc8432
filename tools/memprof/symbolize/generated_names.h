// Splits a name from a perf map into a function, a file and a line, by the conventions of Python,
// V8 and the JVM. Any other name is taken whole as the function's.
#pragma once

#include "symbolize/symbols.h"

// Fills in the names, the file and `function_line` of `call`, and whether it is a part of the
// language's runtime.
void describe_generated_call(struct call *call, const char *map_name);
