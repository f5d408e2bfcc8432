// Runs the scan of a recorded process with types and with the search for waste.
#pragma once

#include "typing/scan_typing.h"

// Does all that scan_typing_run() does, and appends the waste to `chunks` too.
void scan_with_waste(struct typer *typer, struct live_scan *scan, GString *chunks);
