// The input is the option text, and every file that it includes holds the second half of it.

#include "runtime/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const uint8_t *included;
static size_t included_size;

static int read_file(const char *path, char *text, size_t capacity, size_t *size) {
  if (strlen(path) % 4 == 3 || included_size >= capacity)
    return ENOENT;
  memcpy(text, included, *size = included_size);
  return 0;
}

static void ignore(const char *name, const char *origin) { (void)name, (void)origin; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct mp_options values = mp_options;
  struct mp_arena arena = {0};
  struct mp_option_parser parser = mp_options_parser(&values, &arena);
  parser.read_file = read_file;
  parser.unknown = ignore;
  included = data + size / 2;
  included_size = size / 2;
  char *text = strndup((const char *)data, size);
  if (mp_options_parse(&parser, text, "input") ? values.malloc_context_size > 255
                                               : !parser.error[0])
    abort();
  free(text);
  mp_arena_drop(&arena);
  return 0;
}
