#include "format/sink.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie");

int mp_sink_flush(struct mp_sink *sink) {
  if (sink->used && !sink->error)
    sink->error = sink->deliver(sink->destination, sink->buffer, sink->used);
  sink->delivered += sink->used;
  sink->used = 0;
  return sink->error;
}

void mp_sink_bytes(struct mp_sink *sink, const void *bytes, size_t size) {
  for (size_t index = 0; index < size; index++) {
    if (sink->used == sink->capacity)
      mp_sink_flush(sink);
    sink->buffer[sink->used++] = ((const char *)bytes)[index];
  }
}
