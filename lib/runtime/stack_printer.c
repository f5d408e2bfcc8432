#include "runtime/stack_printer.h"

#include "base/bytes.h"
#include "base/print.h"
#include "loader/modules.h"
#include "loader/next_symbol.h"
#include "runtime/options.h"
#include "unwind/calls.h"

static void print_path(struct mp_sink *sink, const char *path, const char *end) {
  const char *start = path;
  for (const char *at = path; *mp_options.strip_path_prefix && at < end && start == path; at++) {
    const char *rest = mp_text_after(at, mp_options.strip_path_prefix);
    if (rest && rest <= end)
      start = rest;
  }
  mp_print(sink, "%.*s", (int)(end - start), start);
}

static void print_module(struct mp_sink *sink, const struct mp_module *module, uint64_t offset) {
  if (!module) {
    mp_print(sink, "(<unknown module>)");
    return;
  }
  mp_print(sink, "(");
  print_path(sink, module->path, mp_text_find(module->path, '\0'));
  mp_print(sink, "+0x%lx)", offset);
  for (size_t index = 0; index < module->build_id_size; index++)
    mp_print(sink, "%s%02x%s", index ? "" : " (BuildId: ", module->build_id[index],
             index + 1 == module->build_id_size ? ")" : "");
}

// With `only_function`, calls that were inlined there are left out.
static void print_frame(struct mp_sink *sink, struct mp_symbolizer *symbolizer, uint64_t frame,
                        bool only_function, size_t *number) {
  const struct mp_module *module = mp_module_of_frame(frame);
  uint64_t address = mp_frame_address(frame), offset = address - (module ? module->bias : 0);
  const char *answer = module ? mp_symbolizer_ask(symbolizer, module->path, offset) : "";
  do {
    struct mp_named_call call = {.function = NULL};
    mp_symbolizer_next_call(&answer, &call);
    if (only_function && *answer)
      continue;
    mp_print(sink, "    #%zu 0x%lx ", (*number)++, address);
    if (call.function)
      mp_print(sink, "in %.*s", (int)call.function_length, call.function);
    mp_print(sink, " ");
    if (!only_function && call.file)
      print_path(sink, call.file, call.file + call.file_length);
    else
      print_module(sink, module, offset);
    if (!only_function && call.line)
      mp_print(sink, call.column ? ":%lu:%lu" : ":%lu", call.line, call.column);
    mp_print(sink, "\n");
  } while (*answer);
}

// Stacks do not include the allocation function, so it is decoded from the call instruction. An
// indirect call is assumed to go to malloc.
static uintptr_t function_called_at(uint64_t frame) {
  uintptr_t target = mp_call_before(mp_frame_address(frame) + 1).target;
  return mp_is_unrecorded_code(target) ? target : (uintptr_t)mp_first_symbol("malloc");
}

void mp_print_frames(struct mp_sink *sink, struct mp_symbolizer *symbolizer, const uint64_t *frames,
                     size_t depth) {
  size_t number = 0;
  if (depth)
    print_frame(sink, symbolizer, function_called_at(frames[0]), true, &number);
  for (size_t index = 0; index < depth; index++)
    print_frame(sink, symbolizer, frames[index], false, &number);
  mp_print(sink, "\n");
}
