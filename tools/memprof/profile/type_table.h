// Encodes block types as the contents of one chunk, a *type table* (memprof/type_format.h), and
// decodes them. The rows of other chunks refer to the types by their numbers.
#pragma once

#include "profile/block_types.h"
#include "profile/raw_parts.h"

typedef struct type_table type_table;

struct type_table *type_table_new(void);
void type_table_free(struct type_table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(type_table, type_table_free)

// The type's number, counted from 1. The type is added if it is new. Returns 0 for NULL.
uint64_t type_table_number(struct type_table *table, const struct block_type *type);

// The chunk's contents, without its header. Their size is a multiple of 8.
GByteArray *type_table_encode(const struct type_table *table);

// Returns the block_types by number, so element 0 is NULL. An absent chunk is an empty table.
// Returns NULL if the chunk is corrupt.
GPtrArray *type_table_decode(struct byte_range chunk, GError **error);
