// Keeps a served profile within Pyroscope's default limits, 16,000 samples and 4 MiB unpacked, by
// folding the lightest stacks: into one sample for their site, or else into one for all.
//
// A collector that subtracts scrapes remembers each stack's allocations. If they moved to another
// sample, it would count them again. So only the allocations since the last scrape are placed, and
// a stack that has shown some keeps its sample for good. Blocks in use are placed anew each time.
//
// Invariant: the samples of each profile add up to the exact totals, and no sample's allocations
//            are lower than in the profile before.
#pragma once

#include "serve/counters.h"

// What the profiles so far have shown.
struct folding;

// `counters` must outlive the result.
struct folding *folding_new(const struct counters *counters);
void folding_free(struct folding *folding);
typedef struct folding owned_folding;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_folding, folding_free)

// Adds the samples for `values`, which has a go_values for each of the counters' stacks, and the
// counters' notes. Allocations must not be lower than in the last call.
void folding_fill(struct folding *folding, const GArray *values, struct pprof_message *message);
