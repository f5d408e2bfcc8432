#include "runtime/symbolizer.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/files.h"
#include "os/mapping.h"
#include "os/process.h"
#include "os/signal_mask.h"
#include "runtime/helper_process.h"
#include "runtime/options.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <unistd.h>

// Distributions install it as llvm-symbolizer-N, so a range of versions is tried. The timeout is
// long because the first answer may need large debug information to be read.
enum { NEWEST_VERSION = 40, OLDEST_VERSION = 14, TIMEOUT_SECONDS = 60 };

struct mp_symbolizer {
  int sockets[2]; // Our end, and the symbolizer's end.
  int process;
  bool broken;
  mp_signal_set mask;
  struct mp_helper helper, child;
  char program[PATH_MAX];
  char text[MP_MIB];
};

static bool is_runnable(const char *path) { return !MP_SYSTEM(faccessat, AT_FDCWD, path, X_OK); }

static bool find_in_path(char *program, int version) {
  const char *folders = getauxval(AT_SECURE) ? NULL : mp_process_variable("PATH");
  for (const char *end; folders && *folders; folders = end + (*end == ':')) {
    end = mp_text_find(folders, ':');
    program[0] = '\0';
    if (end > folders &&
        mp_append(program, PATH_MAX, "%.*s/llvm-symbolizer", (int)(end - folders), folders) &&
        (!version || mp_append(program, PATH_MAX, "-%d", version)) && is_runnable(program))
      return true;
  }
  return false;
}

static bool find_program(char *program) {
  if (*mp_options.external_symbolizer_path) {
    if (mp_append(program, PATH_MAX, "%s", mp_options.external_symbolizer_path) &&
        is_runnable(program))
      return true;
    mp_warning("cannot run external_symbolizer_path '%s'", program);
    return false;
  }
  bool found = find_in_path(program, 0);
  for (int version = NEWEST_VERSION; !found && version >= OLDEST_VERSION; version--)
    found = find_in_path(program, version);
  return found;
}

static int become_symbolizer(void *argument) {
  const struct mp_symbolizer *symbolizer = argument;
  const char *const arguments[] = {
      symbolizer->program, mp_options.demangle ? "--demangle" : "--no-demangle",
      mp_options.symbolize_inline_frames ? "--inlines" : "--no-inlines", NULL};
  const char *const no_environment[] = {NULL};
  long socket = MP_SYSTEM(fcntl, symbolizer->sockets[1], F_DUPFD, STDERR_FILENO + 1);
  MP_SYSTEM(dup3, socket, STDIN_FILENO, 0);
  MP_SYSTEM(dup3, socket, STDOUT_FILENO, 0);
  MP_SYSTEM(close_range, STDERR_FILENO, INT_MAX, 0);
  MP_SYSTEM(openat, AT_FDCWD, "/dev/null", O_WRONLY);
  return (int)-MP_SYSTEM(execve, symbolizer->program, arguments, no_environment);
}

// A process that calls exec raises SIGCHLD when it ends, so an intermediate helper hides the
// symbolizer from the program.
static int supervise(void *argument) {
  struct mp_symbolizer *symbolizer = argument;
  MP_SYSTEM(close, symbolizer->sockets[0]);
  if (!mp_helper_start(&symbolizer->child, become_symbolizer, symbolizer))
    return 1;
  MP_STORE(symbolizer->process, symbolizer->child.process);
  MP_SYSTEM(close, symbolizer->sockets[1]);
  return mp_helper_finish(&symbolizer->child);
}

struct mp_symbolizer *mp_symbolizer_start(void) {
  struct mp_symbolizer *symbolizer =
      mp_options.symbolize ? mp_map(sizeof *symbolizer, "memprof symbolizer", 0) : NULL;
  if (symbolizer && find_program(symbolizer->program) &&
      !MP_SYSTEM(socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, symbolizer->sockets)) {
    symbolizer->mask = mp_signals_block(MP_ALL_SIGNALS);
    bool started = mp_helper_start(&symbolizer->helper, supervise, symbolizer);
    MP_SYSTEM(close, symbolizer->sockets[1]);
    if (started)
      return symbolizer;
    MP_SYSTEM(close, symbolizer->sockets[0]);
    mp_signals_restore(symbolizer->mask);
  }
  mp_unmap(symbolizer, sizeof *symbolizer);
  return NULL;
}

void mp_symbolizer_stop(struct mp_symbolizer *symbolizer) {
  if (!symbolizer)
    return;
  MP_SYSTEM(shutdown, symbolizer->sockets[0], SHUT_RDWR);
  MP_SYSTEM(close, symbolizer->sockets[0]);
  mp_helper_finish(&symbolizer->helper);
  mp_signals_restore(symbolizer->mask);
  mp_unmap(symbolizer, sizeof *symbolizer);
}

// An answer ends with an empty line.
static bool read_answer(struct mp_symbolizer *symbolizer) {
  char *text = symbolizer->text;
  size_t size = 0;
  while (size < 2 || text[size - 1] != '\n' || text[size - 2] != '\n') {
    struct pollfd readable = {.fd = symbolizer->sockets[0], .events = POLLIN};
    struct timespec timeout = {TIMEOUT_SECONDS, 0};
    if (!MP_SYSTEM(ppoll, &readable, 1, &timeout, NULL) && MP_LOAD(symbolizer->process)) {
      MP_SYSTEM(kill, symbolizer->process, SIGKILL);
      return false;
    }
    long got = MP_SYSTEM(read, readable.fd, text + size, sizeof symbolizer->text - 1 - size);
    if (got <= 0)
      return false;
    size += (size_t)got;
  }
  text[size - 1] = '\0';
  return true;
}

// `kind` is CODE or DATA.
static const char *ask(struct mp_symbolizer *symbolizer, const char *kind, const char *module,
                       uint64_t offset) {
  // The protocol has no escapes, so a path with a quote or a newline is skipped.
  if (!symbolizer || symbolizer->broken || *mp_text_find(module, '"') ||
      *mp_text_find(module, '\n'))
    return "";
  char *text = symbolizer->text;
  text[0] = '\0';
  mp_append(text, sizeof symbolizer->text, "%s \"%s\" 0x%lx\n", kind, module, offset);
  symbolizer->broken =
      mp_file_write(symbolizer->sockets[0], text, mp_text_length(text)) || !read_answer(symbolizer);
  return symbolizer->broken ? "" : text;
}

const char *mp_symbolizer_ask(struct mp_symbolizer *symbolizer, const char *module,
                              uint64_t offset) {
  return ask(symbolizer, "CODE", module, offset);
}

// Moves past a line. Returns it, or NULL if it says that something is unknown.
static const char *take_line(const char **answer, size_t *length) {
  const char *const line = *answer, *const end = mp_text_find(line, '\n');
  *answer = end + (*end == '\n');
  *length = (size_t)(end - line);
  return *length && !mp_text_after(line, "??") ? line : NULL;
}

// Cuts a colon and a number from the end of the file's text. Returns the number, or 0.
static uint64_t take_number(struct mp_named_call *call) {
  size_t length = call->file ? call->file_length : 0;
  while (length && mp_is_one_of(call->file[length - 1], "0123456789"))
    length--;
  if (!length || call->file[length - 1] != ':')
    return 0;
  call->file_length = length - 1;
  return mp_text_read_decimal(&(const char *){call->file + length});
}

bool mp_symbolizer_next_call(const char **answer, struct mp_named_call *call) {
  if (!**answer)
    return false;
  call->function = take_line(answer, &call->function_length);
  call->file = take_line(answer, &call->file_length);
  call->column = take_number(call);
  call->line = take_number(call);
  return true;
}

// The answer has the name, then the address and size, and then file:line.
bool mp_symbolizer_name_global(struct mp_symbolizer *symbolizer, const char *module,
                               uint64_t offset, struct mp_named_call *global) {
  const char *answer = ask(symbolizer, "DATA", module, offset);
  global->function = take_line(&answer, &global->function_length);
  take_line(&answer, &global->file_length);
  global->file = take_line(&answer, &global->file_length);
  global->line = take_number(global);
  return global->function;
}
