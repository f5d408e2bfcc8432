#include "runtime/arguments.h"

#include "base/bytes.h"
#include "os/process.h"
#include "protocol/command.h"

// Where the kernel put the arguments. The environment follows them.
static struct {
  const char *start, *end, *environment_end;
  char *program; // A copy of argv[0], for the ledgers of forked children.
} arguments;

// Returns the end of the highest string in `list` that lies at or above `at`.
static const char *end_of(char **list, const char *at) {
  for (; *list; list++)
    at = *list >= at ? *list + mp_text_length(*list) + 1 : at;
  return at;
}

void mp_arguments_find(struct mp_arena *arena) {
  char **list = mp_process_arguments();
  if (!*list)
    return;
  const size_t size = mp_text_length(*list) + 1;
  arguments.start = *list;
  arguments.environment_end = arguments.end = end_of(list, *list);
  while (*list++) {
  }
  for (; *list; list++)
    if (*list == arguments.environment_end)
      arguments.environment_end += mp_text_length(*list) + 1;
  if ((arguments.program = mp_arena_take(arena, size, 1)))
    mp_move(arguments.program, arguments.start, size);
}

void mp_arguments_store(struct mp_ledger_header *header, bool with_arguments) {
  if (!arguments.program)
    return;
  const size_t size = mp_text_length(arguments.program) + 1;
  if (!header->command_size)
    mp_command_store(header, (struct mp_argument_area){arguments.program, size, size}, false);
  mp_command_store(header,
                   (struct mp_argument_area){arguments.start,
                                             (size_t)(arguments.environment_end - arguments.start),
                                             (size_t)(arguments.end - arguments.start)},
                   with_arguments);
}
