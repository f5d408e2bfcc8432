#include "views/terminal.h"

#include "analysis/graph/losses.h"
#include "support/text.h"
#include "views/types.h"
#include "views/wrapping.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BRIEF_CALLERS = 2 };

struct terminal terminal_on(FILE *stream) {
  const char *refusal = g_getenv("NO_COLOR");
  if (isatty(fileno(stream)) && !(refusal && *refusal) && g_strcmp0(g_getenv("TERM"), "dumb"))
    return (struct terminal){stream, "\033[1m", "\033[2m", "\033[1;31m", "\033[0m", 0};
  return (struct terminal){stream, "", "", "", "", 0};
}

size_t width_of_terminal(FILE *stream) {
  enum { NARROWEST = 40, WIDEST = 120 }; // Sites need the first, and longer lines are hard to read.
  struct winsize size = {0};
  uint64_t columns = 0;
  if (!g_ascii_string_to_unsigned(g_getenv("COLUMNS") ?: "", 10, 1, UINT32_MAX, &columns, NULL))
    columns = !ioctl(fileno(stream), TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : WIDEST;
  return CLAMP(columns, NARROWEST, WIDEST);
}

void print_summary_row(const struct terminal *terminal, const char *label, const char *text) {
  fprintf(terminal->stream, "%s%-*s%s %s\n", terminal->bold, LABEL_WIDTH, label, terminal->plain,
          text);
}

void print_heading(const struct terminal *terminal, const char *heading) {
  fprintf(terminal->stream, "\n%s%s%s\n", terminal->bold, heading, terminal->plain);
}

void print_notes(const struct terminal *terminal, const GPtrArray *notes) {
  for (size_t index = 0; index < notes->len; index++)
    fprintf(terminal->stream, "%sNote: %s\n", index ? "" : "\n", (const char *)notes->pdata[index]);
}

static const char *from_working_folder(const char *path) {
  static const char *folder;
  if (!folder) {
    g_autofree char *current = g_get_current_dir();
    folder = printable_interned(current);
  }
  return g_str_has_prefix(path, folder) && path[strlen(folder)] == '/' ? path + strlen(folder) + 1
                                                                       : path;
}

// Shortens a long path to the trailing folders that fit, keeping at least one. The short report
// keeps none.
static const char *end_of_path(const struct terminal *terminal, const char *path) {
  // In bytes. The figure and the function's name share the line with the path.
  enum { LONGEST_PATH = 56, LONGEST_END = 36 };
  if (is_short(terminal) && strlen(path) > LONGEST_END)
    return strrchr(path, '/') ?: path;
  const char *end = path;
  for (const char *slash; strlen(path) > LONGEST_PATH && strlen(end) > LONGEST_END &&
                          (slash = strchr(end + 1, '/')) && strchr(slash + 1, '/');)
    end = slash;
  return end;
}

// The short report cuts a name that would take lines from its other sections. The result is
// interned, or is `name`.
static const char *fitted(const struct terminal *terminal, const char *name) {
  enum { LONGEST_NAME = 90 }; // Columns. It fits on a line beside a figure, or after "from".
  if (!is_short(terminal))
    return name;
  g_autofree char *text = shortened(name, LONGEST_NAME);
  return g_intern_string(text);
}

static void print_place(const struct terminal *terminal, const struct call *call) {
  const char *path = call->file ? from_working_folder(call->file) : NULL,
             *end = path ? end_of_path(terminal, path) : NULL;
  if (path)
    fprintf(terminal->stream, call->line ? " at %s%s:%d" : " at %s%s", end == path ? "" : "...",
            end, call->line);
  else if (call->full_name && !call->is_label)
    fprintf(terminal->stream, " in %s", call->module_name);
}

void print_call(const struct terminal *terminal, const struct call *call) {
  fprintf(terminal->stream, "%s%s%s", terminal->bold, fitted(terminal, call->name),
          terminal->plain);
  print_place(terminal, call);
}

void print_site_line(const struct terminal *terminal, const char *figure,
                     const struct analysis *analysis, const struct site *site, const char *remark) {
  fprintf(terminal->stream, "%*s  ", FIGURE_WIDTH, figure);
  if (site_label(analysis, site))
    fprintf(terminal->stream, "%s%s%s", terminal->bold, site_label(analysis, site),
            terminal->plain);
  else
    print_call(terminal, analysis_call(analysis, site->call));
  g_autofree char *types =
      is_named_by_group(analysis, site) ? NULL : describe_types(analysis, site);
  if (types && is_short(terminal) && g_str_has_prefix(types, "unknown,"))
    g_clear_pointer(&types, g_free); // The known ones are a minority.
  fprintf(terminal->stream, "%s%s%s%s%s%s\n", *remark ? "  " : "", terminal->dim, remark,
          terminal->plain, types ? "  type " : "", types ?: "");
}

static void begin_line(const struct terminal *terminal) {
  fprintf(terminal->stream, "%*s    %s", FIGURE_WIDTH, "", terminal->dim);
}

static void print_stack_line(const struct terminal *terminal, const char *relation,
                             const struct call *call, size_t times) {
  begin_line(terminal);
  fprintf(terminal->stream, "%s %s", relation, fitted(terminal, call->name));
  print_place(terminal, call);
  if (times > 1)
    fprintf(terminal->stream, " (%zu times)", times);
  fprintf(terminal->stream, "%s\n", terminal->plain);
}

void print_remark(const struct terminal *terminal, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  begin_line(terminal);
  vfprintf(terminal->stream, format, arguments);
  fprintf(terminal->stream, "%s\n", terminal->plain);
  va_end(arguments);
}

void print_callers(const struct terminal *terminal, const struct analysis *analysis, uint32_t stack,
                   bool brief) {
  const struct stack_role *role = &analysis->stack_roles[stack];
  const struct call *named = analysis_call(analysis, role->call);
  if (named->is_label) { // It has no callers, but may say more than the name of its group.
    const char *group =
        role->site == NONE ? NULL : site_label(analysis, analysis_site(analysis, role->site));
    if (group && group != named->name)
      print_stack_line(terminal, "most in", named, 1);
    return;
  }
  g_autoptr(GArray) list = stack_calls(analysis, stack);
  const uint32_t *calls = (const uint32_t *)list->data;
  const struct call_role *roles = analysis->call_roles,
                         own = roles[analysis->stack_roles[stack].call];
  size_t at = 0, end = list->len, shown = 0;
  while (roles[calls[at]].place != own.place)
    at++;
  uint64_t cut = profile_stack(analysis->profile, stack)->flags & MEMPROF_STACK_CUT;
  end -= analysis->profile->options.processes && end > at + 1;
  while (!cut && end > at + 1 && roles[calls[end - 1]].origin == ORIGIN_RUNTIME) // Before main.
    end--;

  if (has_labels(analysis->options))
    print_stack_line(terminal, "most in", analysis_call(analysis, calls[at]), 1), shown++;
  // The short report has no note on the skipped wrappers, so it names each where it matters.
  if (at && (!brief || (is_short(terminal) && roles[calls[at - 1]].origin == ORIGIN_WRAPPER &&
                        analysis_call(analysis, calls[at - 1])->full_name)))
    print_stack_line(terminal, "through", analysis_call(analysis, calls[at - 1]), 1), shown++;
  const char *relation = analysis_call(analysis, calls[at])->is_inlined ? "inlined in" : "from";
  for (at++; at < end && !(brief && shown == BRIEF_CALLERS); at++) {
    size_t times = 1;
    for (; at + 1 < end && roles[calls[at + 1]].place == roles[calls[at]].place; at++)
      times++;
    const bool adds_nothing =
        is_short(terminal) && named->full_name && !analysis_call(analysis, calls[at])->full_name;
    if (!brief || (roles[calls[at]].origin >= own.origin && !adds_nothing))
      print_stack_line(terminal, brief ? "from" : relation, analysis_call(analysis, calls[at]),
                       times),
          shown++;
    relation = analysis_call(analysis, calls[at])->is_inlined ? "inlined in" : "from";
  }
  if (cut && (!brief || shown < BRIEF_CALLERS))
    print_remark(terminal, "%s",
                 cut & MEMPROF_STACK_TOO_DEEP   ? "(cut at the depth limit)"
                 : cut & MEMPROF_STACK_TOO_MANY ? "(cut: too many stacks)"
                                                : "(cut: no unwind table or frame pointer here)");
}

void print_stack_of_site(const struct terminal *terminal, const char *figure,
                         const struct analysis *analysis, uint32_t stack, const char *remark) {
  struct view_options by_site = *analysis->options;
  struct analysis as_sites = *analysis;
  by_site.grouping = BY_SITE;
  as_sites.options = &by_site;
  const struct site site = {
      .call = analysis->stack_roles[stack].call, .first_stack = stack, .stack_count = 1};
  print_site_line(terminal, figure, &as_sites, &site, remark);
  print_callers(terminal, &as_sites, stack, true);
}

char *describe_root(const struct analysis *analysis, const struct retention_step *root) {
  switch (root->kind) {
  case MEMPROF_HOLDER_GLOBAL:
    return g_strdup(root->root);
  case MEMPROF_HOLDER_THREAD:
    return g_strdup_printf("the stack of thread %s", root->root);
  case MEMPROF_HOLDER_THREAD_LOCAL:
    return g_strdup_printf("the thread-local storage of %s", root->root);
  case MEMPROF_HOLDER_MAPPING:
    return root->call == NONE
               ? g_strdup("a mapping")
               : g_strdup_printf("a mapping by %s", analysis_call(analysis, root->call)->name);
  case MEMPROF_HOLDER_EXCUSED:
    return g_strdup("a call to a __lsan function");
  default:
    return g_strdup("the loader, the allocator or memory of unknown use");
  }
}

// Prints the path in one line of fields, if it has any. A step has its type there unless the next
// step's field is a member of it, or is the same container.
static void print_fields_on_path(const struct terminal *terminal, const GPtrArray *path,
                                 const char *root) {
  g_autoptr(GString) line = g_string_new(root);
  bool has_field = false;
  for (size_t index = 1; index < path->len; index++) {
    const struct retention_step *before = path->pdata[index - 1], *step = path->pdata[index];
    has_field |= step->field != NULL;
    if (step->field && step->field != before->field)
      g_string_append_printf(line, " → %s", step->field);
    if (index + 1 == path->len || !((const struct retention_step *)path->pdata[index + 1])->field)
      g_string_append_printf(line, " → %s", block_type_name(step->type));
  }
  if (has_field)
    fprintf(terminal->stream, "%*s    %s\n", FIGURE_WIDTH, "", line->str);
}

void print_retention_path(const struct terminal *terminal, const struct analysis *analysis,
                          struct retention_paths *all, const struct site *site) {
  g_autoptr(GPtrArray) path = retention_path_to(all, analysis, site);
  g_autofree char *root = path->len ? describe_root(analysis, path->pdata[0]) : NULL;
  const struct retention_step *last = path->len ? path->pdata[path->len - 1] : NULL;
  if (last && last == all->last_shown) {
    print_remark(terminal, "(on the path above, from %s)", root);
    return;
  }
  all->last_shown = last;
  print_fields_on_path(terminal, path, root);
  for (size_t index = 1; index < path->len; index++) {
    const struct retention_step *step = path->pdata[index], *retainer = path->pdata[index - 1];
    g_autofree char *amount = step->blocks
                                  ? g_strdup_printf("%s in %s", bytes_in_words(step->bytes).text,
                                                    count_of(step->blocks, "block").text)
                                  : g_strdup("blocks");
    const struct call *call = analysis_call(analysis, step->call);
    fprintf(terminal->stream, "%*s    %s %s%s %s%s ", FIGURE_WIDTH, "", index > 1 ? "which" : root,
            index == 1 || retainer->blocks == 1 ? "holds" : "hold",
            step->shared_blocks > step->blocks / 2 ? ", by one of several paths," : "", amount,
            call->is_label ? ":" : " from");
    print_call(terminal, call);
    fputc('\n', terminal->stream);
  }
  const uint64_t whole = site->values[METRIC_RETAINED],
                 shown = retained_on_path(all, analysis, site);
  if (shown < whole - whole / 10)
    print_remark(terminal, "(that path leads to %s of it, and others to the rest)",
                 bytes_in_words(shown).text);
}

void print_cause_of_loss(const struct terminal *terminal, const struct analysis *analysis,
                         const struct site *site) {
  const uint32_t stack = site->dropped_with_all ? NONE : lost_mostly_with(analysis, site);
  if (stack != NONE && analysis->stack_roles[stack].call != NONE)
    print_stack_line(terminal, "lost with what was dropped from",
                     analysis_call(analysis, analysis->stack_roles[stack].call), 1);
}

char *describe_losses(const struct losses *losses) {
  if (!losses->dropped_blocks)
    return g_strdup_printf("(%s, none dropped)", count_of(losses->lost_blocks, "block").text);
  g_autofree char *part = g_strdup_printf("%s of ", count_in_words(losses->dropped_blocks).text),
                  *more = g_strdup_printf(", and with %s %s in %s",
                                          losses->dropped_blocks == 1 ? "it" : "them",
                                          bytes_in_words(losses->lost_with_dropped).text,
                                          count_of(losses->lost_with_dropped_blocks, "block").text);
  return g_strdup_printf(
      "(%s%s dropped%s)", losses->dropped_blocks < losses->lost_blocks ? part : "",
      count_of(losses->lost_blocks, "block").text, losses->lost_with_dropped_blocks ? more : "");
}
