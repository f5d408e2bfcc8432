// What the HTML page shows; page/data.js gives its shape.
//
// Invariant: its size is bounded. The lightest sites and stacks are summed into stand-ins, so every
//            total stays exact, and a note says how much that was.
#pragma once

#include "export/formats.h"

#include <jansson.h>

json_t *html_data(const struct export_job *job);
