#include "views/next_commands.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

// The name by which a shell finds this tool: "memprof" if PATH leads to it, or else as it was run.
static const char *own_name(void) {
  g_autofree char *found = g_find_program_in_path("memprof");
  struct stat in_path, own;
  return found && !stat(found, &in_path) && !stat("/proc/self/exe", &own) &&
                 in_path.st_dev == own.st_dev && in_path.st_ino == own.st_ino
             ? "memprof"
             : program_invocation_name;
}

// Whether the argument names something that cannot be read a second time.
static bool is_pipe(const char *argument) {
  struct stat status;
  return g_str_has_prefix(argument, "/dev/fd/") || g_str_equal(argument, "/dev/stdin") ||
         (!stat(argument, &status) && S_ISFIFO(status.st_mode));
}

// Quotes `size` bytes of a word for a shell, if they need it. Bytes that a terminal would act on or
// could not show are written as $'\ooo'.
static char *quote(const char *word, size_t size) {
  static const char harmless[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=/.,:@%";
  g_autofree char *piece = g_strndup(word, size);
  if (size && !piece[strspn(piece, harmless)])
    return g_steal_pointer(&piece);
  bool is_plain = g_utf8_validate(piece, -1, NULL);
  for (const char *at = piece; is_plain && *at; at = g_utf8_next_char(at))
    is_plain = g_unichar_isprint(g_utf8_get_char(at));
  if (is_plain)
    return g_shell_quote(piece);
  GString *text = g_string_new("$'");
  for (const char *at = piece; *at; at++)
    g_string_append_printf(text, strchr(harmless, *at) ? "%c" : "\\%03o", (unsigned char)*at);
  return g_string_free(g_string_append_c(text, '\''), FALSE);
}

// Prints a word of a command, and updates `*column`. Where the line is full, it continues on the
// next after a backslash, also within a word.
static void print_word(const struct terminal *terminal, const char *word, size_t *column) {
  const size_t room = terminal->width - strlen(" \\");
  const char *separator = " ";
  do {
    size_t size = strlen(word);
    g_autofree char *piece = quote(word, size);
    while (strlen(piece) > room) {
      g_free(piece);
      piece = quote(word, size = MIN(size - 1, room));
    }
    if (*column + strlen(separator) + strlen(piece) > room) {
      fprintf(terminal->stream, "%s\\\n", separator);
      *column = 0, separator = "";
    }
    *column += (size_t)fprintf(terminal->stream, "%s%s", separator, piece);
    word += size, separator = "";
  } while (*word);
}

// Prints one labelled command. `added` are its further flags, separated by spaces.
static void print_command(const struct terminal *terminal, const char *label,
                          char *const *arguments, const char *added) {
  g_auto(GStrv) flags = g_strsplit(added, " ", 0);
  size_t column = LABEL_WIDTH;
  fprintf(terminal->stream, "%s%-*s%s", terminal->bold, LABEL_WIDTH, label, terminal->plain);
  print_word(terminal, own_name(), &column);
  print_word(terminal, "report", &column);
  for (; *arguments && !g_str_equal(*arguments, "--"); arguments++)
    print_word(terminal, *arguments, &column);
  for (char **flag = flags; *flag; flag++)
    print_word(terminal, *flag, &column);
  for (; *arguments; arguments++)
    print_word(terminal, *arguments, &column);
  fputc('\n', terminal->stream);
}

// The flags that show more about what matters most. Empty if there is nothing to rank.
static struct words next_flags(const struct analysis *analysis, const struct highlights *found) {
  const struct process *largest = found->largest_process;
  const uint64_t *totals = analysis->totals.values;
  if (found->fastest_site || found->fastest_part)
    return words_of("--by growth");
  if (metric_matters(analysis, found, METRIC_LOST) && totals[METRIC_LOST] > found->heap / 2)
    return words_of("--by lost");
  if (largest && largest->run.process_id && !analysis->options->processes &&
      !has_filters(analysis->options) && !analysis->options->pool)
    return words_of("--process %lu", largest->run.process_id);
  if (is_inspected(analysis->profile) && metric_matters(analysis, found, METRIC_RETAINED))
    return words_of("--by retained");
  return top_site(analysis, found->lead_metric)
             ? words_of("--by %s", metrics[found->lead_metric].name)
             : words_of("%s", "");
}

void print_next_commands(const struct terminal *terminal, const struct analysis *analysis,
                         const struct highlights *highlights, char *const *arguments) {
  for (char *const *argument = arguments; *argument; argument++)
    if (is_pipe(*argument))
      return;
  const struct words flags = next_flags(analysis, highlights);
  fputc('\n', terminal->stream);
  if (*flags.text)
    print_command(terminal, "Next", arguments, flags.text);
  print_command(terminal, "Everything", arguments, "--full");
}
