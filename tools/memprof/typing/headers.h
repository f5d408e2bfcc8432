// Tells an array of structs from one struct with data after it, such as a buffer's header or an
// arena's, where the block's size is a multiple of the struct's.
//
// Invariant: the answers only ever withhold a type, so a match by chance gives no wrong one.
#pragma once

#include "typing/state.h"

// Whether the block's first struct describes the rest of it, as a header does and an array's
// element does not: it has the size of the rest, or a pointer to bytes in it.
bool begins_with_header(struct typed_heap *heap, const struct pointer_map *map, uint32_t block);

// Whether the block begins with a header, or one of its first elements is not plausible.
bool is_no_array(struct typed_heap *heap, const struct pointer_map *map, uint32_t block);

// Whether the first `size` bytes of the range have been written, and zeros follow. That may be an
// array with one element in use, or a header before unused space.
bool has_only_first(struct typed_heap *heap, struct mp_range range, uint64_t size);
