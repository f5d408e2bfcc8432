#include "views/generated_code.h"

#include "analysis/sites/origins.h"
#include "views/metric_words.h"

static const struct language_runtime {
  const char *modules[5]; // Patterns for file names.
  bool is_interpreter;    // Without the switch, it generates no code at all.
  const char *advice;
} runtimes[] = {
    {{"libjvm.so"},
     false,
     "To name Java methods, run java with -XX:+PreserveFramePointer -XX:-MethodFlushing "
     "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit. For a running JVM, `jcmd PID "
     "Compiler.perfmap` writes the names."},
    {{"node", "nodejs", "libnode.so*"},
     true,
     "To name JavaScript functions, run node with --perf-basic-prof "
     "--interpreted-frames-native-stack."},
    {{"python3.1?", "libpython3.1?.so*", "python3.1?t", "libpython3.1?t.so*"},
     true,
     "To name Python functions, run python with -X perf, or set PYTHONPERFSUPPORT=1."},
};

// Python writes a perf map from version 3.12 on.
static const char *const too_old[] = {"*python3.10*", "*python3.11*", NULL};

// The runtime that a module is, or NULL.
static const struct language_runtime *runtime_of(const struct module *module) {
  const char *name = module->path ? base_name(module->path) : NULL;
  for (size_t index = 0; index < G_N_ELEMENTS(runtimes); index++)
    if (any_matches(runtimes[index].modules, name) && !any_matches(too_old, name))
      return &runtimes[index];
  return NULL;
}

void note_generated_code(GPtrArray *notes, const struct analysis *analysis) {
  const struct symbols *symbols = &analysis->symbols;
  if (symbols->has_generated_names || analysis->options->audience == FOR_A_GATE ||
      !analysis->totals.values[METRIC_ALLOCATIONS])
    return;
  bool has_unnamed_code = false;
  for (size_t number = 0; number < symbols->calls->len; number++)
    has_unnamed_code |= g_str_equal(symbols_call(symbols, number)->module, UNKNOWN_MODULE);
  for (size_t number = 0; number < analysis->profile->modules->len; number++) {
    const struct language_runtime *runtime = runtime_of(analysis->profile->modules->pdata[number]);
    if (runtime && (has_unnamed_code || runtime->is_interpreter)) {
      ADD_TEXT(notes, "%s", runtime->advice);
      return;
    }
  }
  if (has_unnamed_code)
    ADD_TEXT(notes, "Frames in generated code have no names. `memprof run` and `attach` take them "
                    "from /tmp/perf-PID.map, which many JIT compilers can write.");
}
