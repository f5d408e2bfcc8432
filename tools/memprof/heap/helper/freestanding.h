// What the scan program has in place of libc. Without libc it is small enough to embed, needs no
// file on the machine, and makes no system call that the process's seccomp filters forbid.
#pragma once

#include "protocol/scan.h"

// The entry point calls this, and then exits.
void scan_program_main(void);

// Takes over what the job says about the machine and the filters. The job must stay.
void freestanding_start(const struct mp_scan_job *job);
