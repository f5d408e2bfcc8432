// Unpacks a core that systemd-coredump has compressed with zstd. Most of a core is zeros, so the
// result is a sparse file.
#pragma once

#include "support/scratch_file.h"

// Unpacks the file `packed` into `unpacked`, which this opens. A file that is cut short gives as
// much as it has. Fails if the data is corrupt, is no ELF file, or has more than 1 TiB.
bool unpack_core(int packed, struct scratch_file *unpacked, GError **error);
