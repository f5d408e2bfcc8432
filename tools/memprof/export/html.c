// Writes the HTML report as one file: its markup, style and scripts, which are embedded at build
// time, and the data as JSON.

#include "export/html_builder.h"

#define EMBED(name, files)                                                                         \
  __asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection");                      \
  extern const char name[] __attribute__((visibility("hidden")))
#define SOURCE(file) ".incbin \"" HTML_FOLDER "/" file "\"\n"

EMBED(report_markup, SOURCE("report.html"));
EMBED(report_style, SOURCE("report.css"));
EMBED(report_script,
      SOURCE("data.js") SOURCE("format.js") SOURCE("heap.js") SOURCE("address.js") SOURCE("tree.js")
          SOURCE("patterns.js") SOURCE("retention.js") SOURCE("view.js") SOURCE("header.js")
              SOURCE("chart.js") SOURCE("timelines.js") SOURCE("overview.js") SOURCE("breakdown.js")
                  SOURCE("flame.js") SOURCE("details.js") SOURCE("table.js") SOURCE("main.js"));

bool write_html(FILE *stream, const void *context, GError **error) {
  (void)error;
  json_t *data = html_data(context);
  g_autofree char *json = json_dumps(data, JSON_COMPACT | JSON_REAL_PRECISION(4));
  json_decref(data);
  // In JSON a < can only be inside a string. Escaped, it means the same and cannot end the script
  // element.
  g_auto(GStrv) pieces = g_strsplit(json, "<", 0);
  g_autofree char *safe = g_strjoinv("\\u003c", pieces);

  g_autoptr(GString) report = g_string_new(report_markup);
  g_string_replace(report, "/* style */", report_style, 1);
  g_string_replace(report, "/* script */", report_script, 1);
  g_string_replace(report, "/* data */", safe, 1);
  fwrite(report->str, 1, report->len, stream);
  return true;
}
