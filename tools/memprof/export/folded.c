// Folded stacks: a line for each stack, outermost function first, and then one figure.

#include "export/formats.h"
#include "support/text.h"

bool write_folded(FILE *stream, const void *context, GError **error) {
  (void)error;
  const struct analysis *analysis = ((const struct export_job *)context)->analyses[AFTER];
  enum metric metric = job_metric(context, usual_metric(analysis->profile));
  FOR_EACH_STACK(stack, analysis) {
    uint64_t value = stack_value(analysis, stack, metric);
    if (!value)
      continue;
    g_autoptr(GArray) calls = stack_calls(analysis, stack);
    // Stacks that differ only in their lines give equal text, which the viewers add up.
    for (size_t index = calls->len; index--;) {
      print_without(stream, analysis_call(analysis, g_array_index(calls, uint32_t, index))->name,
                    ";");
      fputc(index ? ';' : ' ', stream);
    }
    fprintf(stream, "%lu\n", value);
  }
  return true;
}
