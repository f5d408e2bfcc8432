// Reads the live blocks from the block store of a recorded process (blocks/store.h).
//
// Invariant: the store is untrusted, and is read within the limit of heap/memory.h. A thread may
//            have been stopped anywhere: each store publishes a block with its last write.
#pragma once

#include "blocks/store.h"
#include "heap/memory.h"
#include "protocol/scan.h"

// Visits the blocks by rising address, unless the store is damaged. Of an mp_live_block it sets the
// key, size, time and CPU. Returns false if the store is not what `place` says. Other failures show
// in `memory` or `space`.
//
// With `skips_inherited` it leaves out the parts of the store that have only blocks from before a
// fork.
bool store_for_each_block(struct heap_memory *memory, struct spill_space *space,
                          const struct mp_store_place *place, bool skips_inherited,
                          mp_placed_visitor *visit, void *context);
