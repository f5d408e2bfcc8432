#include "blocks/place.h"

#include "blocks/address_table.h"

struct mp_store_place mp_store_place(void) {
  return (struct mp_store_place){MP_ADDRESS_TABLE, .table = {(uintptr_t)mp_table_branches,
                                                             (uintptr_t)mp_record_chunks,
                                                             (uintptr_t)&mp_newest_wide_record}};
}
