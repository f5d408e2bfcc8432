// Turns a finished inspection into the model, the tool's in-memory form of a profile.
#pragma once

#include "inspect/unrecorded.h"
#include "profile/profile.h"

// Adds the inspection to `recording`, or to a new model if that is NULL, and returns the model. For
// a running process it also takes the RSS sample.
struct profile *model_of_inspection(const struct heap_inspection *inspection,
                                    struct profile *recording);
