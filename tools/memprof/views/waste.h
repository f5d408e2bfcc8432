// The words and the JSON for findings of waste (analysis/sites/waste.h).
#pragma once

#include "analysis/sites/waste.h"

#include <jansson.h>

// A few sentences. Free the result with g_free().
char *describe_waste(const struct analysis *analysis, const struct finding *finding);

// Adds the saving, the type, the owner and the counts to a finding's object, if it is of waste.
void json_add_waste(json_t *object, const struct finding *finding);

// Adds a note if an inspection could not finish its search for waste.
void note_missing_waste(GPtrArray *notes, const struct profile *profile);
