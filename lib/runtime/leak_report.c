#include "runtime/leak_report.h"

#include "base/bytes.h"
#include "base/print.h"
#include "format/depth_limit.h"
#include "ledger/reading.h"
#include "loader/modules.h"
#include "os/process.h"
#include "protocol/suppression_pattern.h"
#include "runtime/allocating_calls.h"
#include "runtime/lsan_settings.h"
#include "runtime/stack_printer.h"

// What the report knows about one stack entry.
struct stack {
  mp_ref entry;
  enum { UNTRIED, UNMATCHED, MATCHED } match;
};

struct report {
  const struct mp_ledger_view *view;
  struct stack *stacks; // By the entry's number, which is also the subject of a row.
  size_t stack_count;
  struct memprof_holder *rows; // A copy of the scan's. A suppressed row has no blocks.
  size_t row_count;
  struct mp_symbolizer *symbolizer;
  bool lacks_names; // A frame that a pattern might match could not be named.
};

// The pattern of a line of suppressions, or NULL if it is of another kind.
static const char *pattern_in(const char *line) {
  line = mp_text_after_word(line, "leak");
  while (line && mp_is_one_of(*line, " \t"))
    line++;
  if (!line || *line++ != ':')
    return NULL;
  while (mp_is_one_of(*line, " \t"))
    line++;
  return line;
}

// Whether any pattern matches the text. With a `text` of NULL, whether there is any pattern.
static bool is_matched(const char *text, const char *end) {
  for (const char *line = mp_lsan.suppressions, *next; *line; line = next + 1) {
    const char *pattern = pattern_in(line);
    next = mp_text_find(line, '\n');
    if (pattern && (!text || mp_suppression_matches(pattern, (size_t)(next - pattern), text,
                                                    (size_t)(end - text))))
      return true;
  }
  return false;
}

static bool is_whole_matched(const char *text) {
  return is_matched(text, mp_text_find(text, '\0'));
}

// Tries the frame's module, and the function and file of each of its calls.
static bool frame_matches(struct report *report, uint64_t frame) {
  const struct mp_module *module = mp_module_of_frame(frame);
  if (!module)
    return false;
  if (is_whole_matched(module->path))
    return true;
  const char *answer =
      mp_symbolizer_ask(report->symbolizer, module->path, mp_frame_address(frame) - module->bias);
  report->lacks_names |= !*answer;
  for (struct mp_named_call call; mp_symbolizer_next_call(&answer, &call);)
    if ((call.function && is_matched(call.function, call.function + call.function_length)) ||
        (call.file && is_matched(call.file, call.file + call.file_length)))
      return true;
  return false;
}

// Copies the stack's frames, and returns how many there are.
static size_t frames_of(const struct report *report, uint64_t number,
                        uint64_t frames[MP_DEPTH_LIMIT]) {
  const mp_ref ref = report->stacks[number].entry;
  const size_t depth = ((const struct mp_stack_entry *)mp_ledger_at(report->view, ref))->depth;
  mp_stack_entry_frames(report->view, ref, depth, frames);
  return depth;
}

// Whether a pattern matches the allocation function or any frame of the stack.
static bool stack_matches(struct report *report, uint64_t number) {
  static const char *const names[MEMPROF_ALLOCATION_FUNCTION_COUNT] = {
#define NAME(constant, symbol, name) [MEMPROF_CALLS_##constant] = (name),
      MEMPROF_ALLOCATION_FUNCTIONS(NAME)};
  struct stack *stack = &report->stacks[number];
  if (stack->match == UNTRIED) {
    uint64_t frames[MP_DEPTH_LIMIT];
    const size_t depth = frames_of(report, number, frames);
    const char *called = depth ? names[mp_function_called_at(*frames)] : NULL;
    bool matches = called && is_whole_matched(called);
    for (size_t index = 0; index < depth && !matches; index++)
      matches = frame_matches(report, frames[index]);
    stack->match = matches ? MATCHED : UNMATCHED;
  }
  return stack->match == MATCHED;
}

// Copies the scan's rows. Those that are not of lost blocks with a known stack get no blocks.
// Returns whether any has blocks.
static bool gather(const struct report *report) {
  const struct mp_ledger_header *header = report->view->header;
  for (mp_ref ref = MP_ACQUIRE(header->malloc.newest_entry); ref;) {
    const struct mp_stack_entry *entry = mp_ledger_at(report->view, ref);
    if (entry->number < report->stack_count)
      report->stacks[entry->number].entry = ref;
    ref = entry->older;
  }
  bool has_any = false;
  const struct mp_retainer_piece *piece = NULL;
  for (size_t index = 0; index < report->row_count; index++) {
    if (index % MP_PIECE_RETAINERS == 0)
      piece = mp_ledger_at(report->view, piece ? piece->next : header->first_retainers);
    const struct memprof_holder row = piece->retainers[index % MP_PIECE_RETAINERS];
    if (row.kind <= MEMPROF_HOLDER_LOST_WITH && row.parent <= index &&
        row.subject < report->stack_count && report->stacks[row.subject].entry)
      report->rows[index] = row;
    has_any |= report->rows[index].blocks != 0;
  }
  return has_any;
}

// Takes the blocks from each suppressed row, and from the rows that were lost with it. Returns
// whether any row still has blocks.
static bool suppress(struct report *report) {
  bool has_any = false;
  for (struct memprof_holder *row = report->rows; row < report->rows + report->row_count; row++) {
    const uint64_t dropped = row->parent ? report->rows[row->parent - 1].subject : 0;
    if (row->blocks &&
        ((dropped && stack_matches(report, dropped)) || stack_matches(report, row->subject)))
      row->blocks = 0;
    has_any |= row->blocks != 0;
  }
  return has_any;
}

// Prints the direct leaks, and then the indirect ones.
static void print_leaks(const struct report *report) {
  MP_STDERR_SINK(sink);
  uint64_t bytes = 0, blocks = 0, frames[MP_DEPTH_LIMIT];
  mp_print(&sink, "\n==%d==ERROR: MemProfiler: detected memory leaks\n\n", mp_process_id());
  for (uint64_t kind = MEMPROF_HOLDER_DROPPED; kind <= MEMPROF_HOLDER_LOST_WITH; kind++) {
    for (const struct memprof_holder *row = report->rows; row < report->rows + report->row_count;
         row++) {
      if (!row->blocks || row->kind != kind)
        continue;
      bytes += row->bytes, blocks += row->blocks;
      mp_print(&sink, "%s leak of %lu byte(s) in %lu object(s) allocated from:\n",
               kind == MEMPROF_HOLDER_DROPPED ? "Direct" : "Indirect", row->bytes, row->blocks);
      mp_print_frames(&sink, report->symbolizer, frames, frames_of(report, row->subject, frames));
    }
  }
  mp_print(&sink, "SUMMARY: MemProfiler: %lu byte(s) leaked in %lu allocation(s).\n", bytes,
           blocks);
  mp_sink_flush(&sink);
}

// Judges rows that have lost blocks. As in LeakSanitizer, a frame without a name matches nothing.
static int judge(struct report *report) {
  if (is_matched(NULL, NULL) && !suppress(report))
    return MP_NO_LEAKS;
  print_leaks(report);
  if (!report->lacks_names)
    return MP_LEAKS_FOUND;
  mp_warning("the leak check needs llvm-symbolizer to apply suppressions to functions and files; "
             "`memprof check --lost` does not");
  return MP_LEAKS_UNNAMED;
}

int mp_leak_report(const struct mp_ledger *ledger) {
  const struct mp_ledger_header *header = ledger->view.header;
  struct report report = {&ledger->view, .row_count = header->retainer_count};
  if (!report.row_count)
    return MP_NO_LEAKS;
  const struct mp_stack_entry *newest =
      mp_ledger_at(report.view, MP_ACQUIRE(header->malloc.newest_entry));
  report.stack_count = (size_t)newest->number + 1;
  const size_t size =
      report.row_count * sizeof *report.rows + report.stack_count * sizeof *report.stacks;
  if (!(report.rows = mp_map(size, "memprof leak report", MP_MAP_SPARSE))) {
    mp_warning("the leak check has no memory for its report");
    return MP_LEAKS_UNKNOWN;
  }
  report.stacks = (struct stack *)(report.rows + report.row_count);
  int result = MP_NO_LEAKS;
  if (gather(&report)) {
    report.symbolizer = mp_symbolizer_start();
    result = judge(&report);
    mp_symbolizer_stop(report.symbolizer);
  }
  mp_unmap(report.rows, size);
  return result;
}
