// The verdict with which the text, JSON and HTML reports open: how large the program was, what most
// of that is, and what is lost, growing or wasted. (views/verdict.h has the verdicts of a gate.)
//
// Invariant: the verdict depends only on the profile, the filters and the wrappers that are
//            skipped. It calls a part "most" only if it is over half, and marks each estimate and
//            bound.
#pragma once

#include "analysis/analysis.h"

// The verdict's lines: a few printable sentences, the size first. The array owns its texts.
GPtrArray *report_verdict(const struct analysis *analysis);
