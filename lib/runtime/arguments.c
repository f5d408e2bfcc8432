#include "runtime/arguments.h"

#include "base/bytes.h"
#include "os/process.h"
#include "protocol/command.h"

// Where the kernel put the arguments. The environment follows them.
static struct {
  const char *start, *end, *environment_end;
  char *program;                        // A copy of argv[0], for the ledgers of forked children.
  char first_title[MEMPROF_TITLE_SIZE]; // As the process began; a child inherits its parent's.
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

// The arguments as they are now.
static struct mp_argument_area current_area(void) {
  return (struct mp_argument_area){arguments.start,
                                   (size_t)(arguments.environment_end - arguments.start),
                                   (size_t)(arguments.end - arguments.start)};
}

void mp_arguments_store(struct mp_ledger_header *header, bool with_arguments) {
  if (!arguments.program)
    return;
  const size_t size = mp_text_length(arguments.program) + 1;
  const bool is_first = !header->command_size;
  if (is_first)
    mp_command_store(header, (struct mp_argument_area){arguments.program, size, size}, false);
  mp_command_store(header, current_area(), with_arguments);
  if (is_first)
    mp_move(arguments.first_title, header->run.title, sizeof arguments.first_title - 1);
}

void mp_arguments_note_growth(struct mp_ledger_header *header, uint64_t heap_size) {
  if (arguments.program && heap_size > MP_LOAD(header->heap_at_title) &&
      (int64_t)heap_size >= MP_LOAD(header->malloc.peak_tracker.peak))
    mp_command_store_peak_title(header, current_area(), arguments.first_title, heap_size);
}
