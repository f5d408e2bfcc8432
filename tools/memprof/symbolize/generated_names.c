#include "symbolize/generated_names.h"

#include "support/text.h"

#include <stdlib.h>

// The first pattern that matches a name describes it, by its named groups. The group `builtin`
// marks the runtime's own code. A regular expression is not named by its text, which may be
// the program's data.
static const char *const conventions[] = {
    // py::Class.method:/srv/app.py
    "^py::(?<name>[^:]+):(?<file>.*)$",
    // JS:*method /srv/app.js:12:3. The mark before the name says which compiler made this copy.
    "^(?:JS|LazyCompile|Function|InterpretedFunction|Script|Eval):[~*^+]?'?"
    "(?<name>.*?) (?<file>(?:/|node:|file:|\\[|[^ ]*$).*?)(?::(?<line>\\d+)(?::\\d+)?)?$",
    "^(?<builtin>(?<name>RegExp))[:.]",
    "^(?<builtin>(?<name>(?:Builtin|BytecodeHandler|Handler|Stub|\\w+IC):.*))$",
    // java.lang.String app.Shop.name(int, long)
    "^[^ (]+ (?<name>[^ (]+\\.[^ (]+)\\(.*\\)$",
    "^(?<builtin>(?<name>Interpreter|StubRoutines.*|I2C/C2I adapters.*|.*Blob|vtable chunks|"
    "MethodHandles adapters|jni_fast_.*|_\\w+_Java|\\w+ stub))$",
};

// The text of a named group, interned and printable, or NULL if it is empty.
static const char *group_of(const GMatchInfo *match, const char *group) {
  g_autofree char *text = g_match_info_fetch_named(match, group);
  return text && *text ? printable_interned(text) : NULL;
}

static GRegex *convention_at(size_t index) {
  static GRegex *compiled[G_N_ELEMENTS(conventions)];
  if (g_once_init_enter(&compiled[index]))
    g_once_init_leave(&compiled[index], g_regex_new(conventions[index], G_REGEX_RAW, 0, NULL));
  return compiled[index];
}

void describe_generated_call(struct call *call, const char *map_name) {
  call->name = call->full_name = printable_interned(map_name);
  call->is_generated = true;
  for (size_t index = 0; index < G_N_ELEMENTS(conventions); index++) {
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(convention_at(index), map_name, 0, &match))
      continue;
    call->name = group_of(match, "name") ?: g_intern_static_string("(anonymous)");
    call->file = group_of(match, "file");
    call->line = call->function_line =
        (int)MIN(strtoul(group_of(match, "line") ?: "", NULL, 10), INT_MAX);
    call->is_builtin = group_of(match, "builtin");
    if (call->file || call->is_builtin || !strchr(map_name, '('))
      call->full_name = call->name;
    return;
  }
}
