#include "launch/arguments.h"

#include "protocol/command.h"
#include "support/proc_file.h"

#include <glib.h>
#include <string.h>

// We read more than we keep, so that a secret which begins in the kept part is seen whole.
#define READING_LIMIT (4 * MP_COMMAND_CAPACITY)

// The size of the argument area, from arg_start and arg_end in the stat file, or 0. Fields are
// counted from the end of the process's name, which may contain spaces.
static size_t size_of_area(int folder) {
  enum { ARG_START = 48, FIELDS_TO_NAME = 2 };
  char text[4 * MP_KIB], *end;
  read_proc_file(folder, "stat", text, sizeof text);
  const char *at = strrchr(text, ')');
  for (int field = FIELDS_TO_NAME; at && field < ARG_START; field++)
    at = strchr(at + 1, ' ');
  const uint64_t start = at ? g_ascii_strtoull(at, &end, 10) : 0;
  return start ? mp_excess(g_ascii_strtoull(end, NULL, 10), start) : 0;
}

// Where the loader was run by name, the kernel shows its arguments before the program's.
static size_t find_program(const struct mp_ledger_header *header, const char *text, size_t size) {
  if (!g_str_has_prefix(strrchr(text, '/') ?: "", "/ld"))
    return 0;
  for (size_t at = 0; at < size; at += strlen(text + at) + 1)
    if (!strncmp(text + at, header->command, PATH_MAX))
      return at;
  return 0;
}

// The kernel reads past the argument area only for a process title, and then gives a single string.
void arguments_store(struct mp_ledger_header *header, int folder, bool with_arguments) {
  g_autofree char *text = g_malloc(READING_LIMIT);
  const size_t size = read_proc_file(folder, "cmdline", text, READING_LIMIT);
  const bool may_have_variable = strlen(text) + 1 >= size && strchr(text, '=');
  const size_t own_size = may_have_variable ? size_of_area(folder) : size;
  const size_t start = find_program(header, text, size);
  if (*text && !MP_ACQUIRE(header->run.end))
    mp_command_store(header,
                     (struct mp_argument_area){text + start, size - start, own_size - start},
                     with_arguments);
}

void arguments_hide_own(char **own, size_t count) {
  for (own += g_strv_length(own) - count; *own; own++)
    memset(*own, 0, strlen(*own));
}
