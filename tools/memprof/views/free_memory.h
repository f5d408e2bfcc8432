// The advice on an allocator's resident free memory, as text and as JSON: what a trim would give
// back to the kernel, and which of the allocator's settings help.
#pragma once

#include "profile/profile.h"

#include <jansson.h>

// Appends the summary's lines, if there is much free memory. The profile has an RSS sample.
void describe_free_memory(GPtrArray *lines, const struct profile *profile);

// An object for each allocator that was measured, or null if none was.
json_t *json_free_memory(const struct profile *profile);
