// Builds the JSON that the HTML report shows; html/data.js gives its shape.
//
// Invariant: its size is bounded. Past a limit, the smallest sites and stacks are summed into
//            "(pruned)" entries, so every total stays exact, and a note says how many there were.
#pragma once

#include "export/formats.h"

#include <jansson.h>

json_t *html_data(const struct export_job *job);
