// Follows an allocator that is built into the program, by the plan that came with the ledger.
#pragma once

// At start-up, once the runtime has started.
void mp_built_in_start(void);
