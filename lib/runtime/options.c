#include "runtime/options.h"

#include "base/print.h"
#include "format/depth_limit.h"
#include "os/files.h"
#include "os/process.h"

#include <memprof/raw_format.h>
#include <signal.h>
#include <sys/auxv.h>
#include <unistd.h>

struct mp_options mp_options = {
#define MP_GROUP(title)
#define MP_OPTION(kind, name, initial, least, most, help) .name = (initial),
#define MP_DIRECTIVE(name, help)
#define MP_IGNORED(kind, name)
#include "runtime/options.def"
};

static const struct mp_option table[] = {
#define MP_GROUP(title)
#define MP_OPTION(kind, name, initial, least, most, help)                                          \
  {#name, MP_OPTION_KIND_##kind, offsetof(struct mp_options, name), least, most},
#define MP_DIRECTIVE(name, help)
#define MP_IGNORED(kind, name)                                                                     \
  {#name, MP_OPTION_KIND_##kind, MP_OPTION_NO_FIELD, INT64_MIN + 1, INT64_MAX},
#include "runtime/options.def"
};

static const char help_text[] = "Available flags for MemProfiler:\n"
#define MP_GROUP(title) title ":\n"
#define MP_OPTION(kind, name, initial, least, most, help)                                          \
  "\t" #name "\n\t\t- " help " (Default: " #initial ")\n"
#define MP_DIRECTIVE(name, help) "\t" #name "\n\t\t- " help "\n"
#define MP_IGNORED(kind, name) "\t" #name "\n\t\t- Accepted, without effect.\n"
#include "runtime/options.def"
    ;

void mp_options_print_help(void) { mp_file_write(STDERR_FILENO, help_text, sizeof help_text - 1); }

static void warn_of_unknown(const char *name, const char *origin) {
  mp_warning("unknown option '%s' in %s; help=1 lists the options", name, origin);
}

struct mp_option_parser mp_options_parser(struct mp_options *values, struct mp_arena *arena) {
  return (struct mp_option_parser){.options = table,
                                   .option_count = MP_COUNT(table),
                                   .values = values,
                                   .arena = arena,
                                   .unknown = warn_of_unknown,
                                   .read_file = mp_file_read};
}

// Checks the rules that the ranges in options.def cannot express. Returns a message, or NULL.
static const char *find_mistake(void) {
  if (mp_options.raw_version == MEMPROF_RAW_VERSION_OLDEST)
    return "raw_version: '1' (use 2 to 5)";
  int64_t signal = mp_options.dump_signal;
  if (signal == SIGKILL || signal == SIGSTOP || signal == SIGSEGV || signal == SIGBUS ||
      signal == SIGILL || signal == SIGFPE || signal == SIGABRT ||
      (signal > SIGSYS && signal < SIGRTMIN))
    return "dump_signal: a program cannot go on after that signal (try USR2)";
  return NULL;
}

bool mp_options_load(const char *program_defaults, struct mp_arena *arena) {
  // Whoever starts a set-user-id program must not choose files for it to read and write.
  const char *environment = getauxval(AT_SECURE) ? NULL : mp_process_variable("MEMPROF_OPTIONS");
  struct mp_option_parser parser = mp_options_parser(&mp_options, arena);
  if ((program_defaults &&
       !mp_options_parse(&parser, program_defaults, "the program's defaults")) ||
      (environment && !mp_options_parse(&parser, environment, "MEMPROF_OPTIONS"))) {
    mp_error("%s", parser.error);
    return false;
  }
  const char *mistake = find_mistake();
  if (mistake)
    mp_error("Invalid value for int option %s", mistake);
  return !mistake;
}
