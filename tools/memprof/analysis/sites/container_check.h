// Checks the element type that a standard allocator gives a stack against the container that calls
// it. gcc folds the allocators of types of one size, above all with -flto, and may then inline the
// one that remains. Its DWARF names the wrong type, while the container's code has the right one.
#pragma once

#include "analysis/analysis.h"

// Takes the type from each stack whose container has another. The analysis needs `labels` and
// names.
void check_containers(struct analysis *analysis);
