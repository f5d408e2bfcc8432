#include "support/packed_array.h"

void packed_array_reshape(struct packed_array *array, uint64_t value, size_t count,
                          size_t capacity) {
  struct packed_array new = *array;
  for (; value > new.largest; new.width++)
    new.largest = new.largest << 8 | UINT8_MAX;
  if (!new.width)
    return;
  new.bytes = g_malloc0(capacity * new.width + sizeof value);
  for (size_t index = 0; array->width && index < count; index++) {
    const uint64_t word = packed_array_get(array, index);
    memcpy(new.bytes + index * new.width, &word, sizeof word);
  }
  g_free(array->bytes);
  *array = new;
}
