#include "protocol/command.h"

#include "base/bytes.h"
#include "base/command_line.h"

static size_t span_before(char wanted, const char *bytes, size_t size) {
  size_t length = 0;
  while (length < size && bytes[length] != wanted)
    length++;
  return length;
}

// An unterminated title runs into the first environment variable, which is recognized by its '='
// and cut off.
static size_t title_length(struct mp_argument_area area) {
  size_t length = span_before('\0', area.bytes, area.size);
  const size_t beyond = mp_excess(length, area.own_size);
  if (beyond && span_before('=', area.bytes + area.own_size, beyond) < beyond)
    length = area.own_size;
  while (length && area.bytes[length - 1] == ' ')
    length--;
  return length;
}

void mp_command_store_peak_title(struct mp_ledger_header *header, struct mp_argument_area area,
                                 const char *first_title, uint64_t heap_size) {
  char title[sizeof header->run.title];
  mp_mask_title(title, sizeof title, area.bytes, title_length(area));
  if (!MP_LOAD(header->heap_at_title) && mp_text_equal(title, first_title))
    return;
  MP_STORE(header->heap_at_title, heap_size);
  mp_move(header->run.title, title, sizeof title);
}

void mp_command_store(struct mp_ledger_header *header, struct mp_argument_area area,
                      bool with_arguments) {
  const size_t length = title_length(area);
  char title[sizeof header->run.title];
  mp_mask_title(title, sizeof title, area.bytes, length);
  if (!MP_LOAD(header->heap_at_title))
    mp_move(header->run.title, title, sizeof title);
  if (!MP_LOAD(header->command_size))
    mp_mask_arguments(header->command, PATH_MAX, area.bytes, length);
  size_t size = span_before('\0', header->command, PATH_MAX) + 1;
  const size_t compared = mp_min(mp_text_length(title) + 1, sizeof title - 1),
               end = mp_min(area.size, area.own_size);
  if (with_arguments && length + 1 < end && !area.bytes[length] &&
      mp_bytes_equal(title, header->command, compared))
    size += mp_mask_arguments(header->command + size, MP_COMMAND_CAPACITY - size,
                              area.bytes + length + 1, end - length - 1);
  MP_STORE(header->command_size, (uint32_t)size);
}
