// Tells the leak scan where the block store is. A runtime links one store, which defines this.
#pragma once

#include "protocol/scan.h"

struct mp_store_place mp_store_place(void);
