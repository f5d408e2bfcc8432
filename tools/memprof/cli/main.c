#include "cli/command.h"
#include "cli/large_stack.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#define LIST_COMMAND(name) &name##_command,
static const struct command *const commands[] = {COMMANDS(LIST_COMMAND)};

static void print_help(FILE *stream) {
  fputs("Example:\n"
        "  memprof run -- ./app                     Profile a program as it is\n"
        "  memprof run --inspect -- ./app           Also find its types, waste and retainers\n"
        "  memprof run --lost 0 -- ctest            Fail a test suite that leaks\n"
        "  memprof attach 1234 --every 60           Find what grows in a running process\n"
        "  memprof inspect 1234                     Read the heap that it has already\n"
        "  clang++ $(memprof flags clang++) app.cc  Build a program that counts accesses too\n\n"
        "Usage: memprof COMMAND [OPTIONS] ...\n\nCommands:\n",
        stream);
  for (size_t index = 0; index < G_N_ELEMENTS(commands); index++)
    fprintf(stream, "  %-8s %s\n", commands[index]->name, commands[index]->summary);
  fputs("\n`memprof COMMAND --help` describes one. `memprof --version` prints the version.\n",
        stream);
}

static int dispatch(char **arguments, GError **error) {
  const char *name = arguments[0];
  if (!g_strcmp0(name, "help") && arguments[1])
    return dispatch((char *[]){arguments[1], "--help", NULL}, error);
  if (!name || g_str_equal(name, "--help") || g_str_equal(name, "-h") ||
      g_str_equal(name, "help")) {
    print_help(name ? stdout : stderr);
    return name ? EXIT_SUCCESS : EXIT_BAD_INPUT;
  }
  if (g_str_equal(name, "--version")) {
    puts("memprof " MEMPROF_VERSION);
    return EXIT_SUCCESS;
  }
  for (size_t index = 0; index < G_N_ELEMENTS(commands); index++)
    if (g_str_equal(name, commands[index]->name))
      return commands[index]->run(commands[index], arguments, error);
  return FAILURE_WITH(EXIT_BAD_INPUT, error, "'%s' is not a command; see `memprof --help`", name);
}

static int run_tool(int count, char **arguments) {
  setlocale(LC_CTYPE, "C.UTF-8");
  g_autoptr(GError) error = NULL;
  int status = dispatch(arguments + (count > 0), &error);
  if (!error && (fflush(stdout) || ferror(stdout)))
    SET_ERROR(&error, "standard output: %s", g_strerror(errno));
  if (!error)
    return status;
  tell("%s", error->message);
  return status > EXIT_BAD_INPUT ? status : EXIT_BAD_INPUT;
}

int main(int count, char **arguments) { return call_with_large_stack(run_tool, count, arguments); }
