#include "views/page.h"

#include "support/text.h"

#include <string.h>
#include <unistd.h>

enum { FIGURE_WIDTH = 18, BRIEF_CALLERS = 2 };

struct page page_on(FILE *stream) {
  const char *refusal = g_getenv("NO_COLOR");
  if (isatty(fileno(stream)) && !(refusal && *refusal) && g_strcmp0(g_getenv("TERM"), "dumb"))
    return (struct page){stream, "\033[1m", "\033[2m", "\033[1;31m", "\033[0m"};
  return (struct page){stream, "", "", "", ""};
}

void print_heading(const struct page *page, const char *heading) {
  fprintf(page->stream, "\n%s%s%s\n", page->bold, heading, page->plain);
}

void print_notes(const struct page *page, const GPtrArray *notes) {
  for (size_t index = 0; index < notes->len; index++)
    fprintf(page->stream, "%sNote: %s\n", index ? "" : "\n", (const char *)notes->pdata[index]);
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

static void print_place(const struct page *page, const struct call *call) {
  if (call->file)
    fprintf(page->stream, call->line ? " at %s:%d" : " at %s", from_working_folder(call->file),
            call->line);
  else if (call->full_name)
    fprintf(page->stream, " in %s", base_name(call->module));
}

void print_call(const struct page *page, const struct call *call) {
  fprintf(page->stream, "%s%s%s", page->bold, call->name, page->plain);
  print_place(page, call);
}

void print_site_line(const struct page *page, const char *figure, const struct call *call,
                     const char *remark) {
  fprintf(page->stream, "%*s  ", FIGURE_WIDTH, figure);
  print_call(page, call);
  fprintf(page->stream, "%s%s%s%s\n", *remark ? "  " : "", page->dim, remark, page->plain);
}

static void begin_line(const struct page *page) {
  fprintf(page->stream, "%*s    %s", FIGURE_WIDTH, "", page->dim);
}

static void print_stack_line(const struct page *page, const char *relation, const struct call *call,
                             size_t times) {
  begin_line(page);
  fprintf(page->stream, "%s %s", relation, call->name);
  print_place(page, call);
  if (times > 1)
    fprintf(page->stream, " (%zu times)", times);
  fprintf(page->stream, "%s\n", page->plain);
}

void print_remark(const struct page *page, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  begin_line(page);
  vfprintf(page->stream, format, arguments);
  fprintf(page->stream, "%s\n", page->plain);
  va_end(arguments);
}

void print_callers(const struct page *page, const struct analysis *analysis, uint32_t stack,
                   bool brief) {
  const struct site *site = analysis_site(analysis, analysis->stack_roles[stack].site);
  g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  stack_calls(analysis, stack, list);
  const uint32_t *calls = (const uint32_t *)list->data;
  const struct call_role *roles = analysis->call_roles, own = roles[site->call];
  size_t at = 0, end = list->len, shown = 0;
  while (roles[calls[at]].place != own.place)
    at++;
  uint64_t cut = profile_stack(analysis->profile, stack)->figures.flags;
  while (!cut && end > at + 1 && roles[calls[end - 1]].origin == ORIGIN_RUNTIME) // Before main.
    end--;

  if (at && !brief)
    print_stack_line(page, "through", analysis_call(analysis, calls[at - 1]), 1);
  const char *relation = analysis_call(analysis, calls[at])->is_inlined ? "inlined in" : "from";
  for (at++; at < end && !(brief && shown == BRIEF_CALLERS); at++) {
    size_t times = 1;
    for (; at + 1 < end && roles[calls[at + 1]].place == roles[calls[at]].place; at++)
      times++;
    if (!brief || roles[calls[at]].origin >= own.origin)
      print_stack_line(page, brief ? "from" : relation, analysis_call(analysis, calls[at]), times),
          shown++;
    relation = analysis_call(analysis, calls[at])->is_inlined ? "inlined in" : "from";
  }
  if (cut && (!brief || shown < BRIEF_CALLERS))
    print_remark(page, "%s",
                 cut & MEMPROF_STACK_TOO_DEEP ? "(cut at the depth limit)"
                                              : "(cut: no unwind table or frame pointer here)");
}
