// From clang's <sanitizer/common_interface_defs.h>: the module, function or global at an address.

#include "base/bytes.h"
#include "base/print.h"
#include "interpose/linked/entry.h"
#include "loader/modules.h"
#include "recorder/thread.h"
#include "runtime/start.h"
#include "runtime/symbolizer.h"

// What a format can refer to.
struct place {
  uintptr_t address, offset;
  const struct mp_module *module; // May be NULL.
  size_t number;                  // Of the call, where functions were inlined.
  struct mp_named_call call;      // For a global, `function` is its name.
};

static struct place place_of(uintptr_t address) {
  if (!mp_runtime_started)
    mp_linked_start();
  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  const struct mp_module *module =
      self ? mp_module_at(address, &self->arena) : mp_module_of_frame(address);
  mp_thread_leave(self);
  return (struct place){address, module ? address - module->bias : 0, .module = module};
}

MP_PUBLIC int __sanitizer_get_module_and_offset_for_pc(void *pc, char *path, size_t capacity,
                                                       void **offset) {
  const struct place place = place_of((uintptr_t)pc);
  if (place.module && path && capacity) {
    *path = '\0';
    mp_append(path, capacity, "%s", place.module->path);
  }
  if (place.module && offset)
    *offset = (void *)place.offset;
  return place.module != NULL;
}

// Appends a text of known length. LLVM's runtimes write <null> for one that is unknown.
static void append_text(char *to, size_t capacity, const char *text, size_t length) {
  mp_append(to, capacity, "%.*s", text ? (int)length : INT32_MAX, text ?: "<null>");
}

// Appends (module+offset), with the whole path or only the file's name.
static void append_module(char *to, size_t capacity, const struct place *place, bool is_whole) {
  const char *path = place->module ? place->module->path : NULL;
  if (path)
    mp_append(to, capacity, "(%s+0x%lx)", is_whole ? path : mp_path_base_name(path), place->offset);
  else
    mp_append(to, capacity, "(<unknown module>)");
}

// Appends file:line:column, without the numbers that are unknown.
static void append_source(char *to, size_t capacity, const struct mp_named_call *call) {
  append_text(to, capacity, call->file, call->file_length);
  if (call->line)
    mp_append(to, capacity, call->column ? ":%lu:%lu" : ":%lu", call->line, call->column);
}

// Appends what % and `letter` stand for in a format. An unknown letter stands for itself.
static void append_field(char *to, size_t capacity, char letter, const struct place *place) {
  const struct mp_named_call *call = &place->call;
  const char *path = place->module ? place->module->path : NULL;
  switch (letter) {
  case 'n':
  case 'l':
  case 'c':
    mp_append(to, capacity, "%lu",
              letter == 'n'   ? place->number
              : letter == 'l' ? call->line
                              : call->column);
    break;
  case 'p':
  case 'o':
    mp_append(to, capacity, "0x%lx", letter == 'p' ? place->address : place->offset);
    break;
  case 'm':
    append_text(to, capacity, path, INT32_MAX);
    break;
  case 'f':
  case 'g':
    append_text(to, capacity, call->function, call->function_length);
    break;
  case 's':
    append_text(to, capacity, call->file, call->file_length);
    break;
  case 'F':
    if (call->function)
      mp_append(to, capacity, "in %.*s", (int)call->function_length, call->function);
    break;
  case 'S':
  case 'L':
  case 'M':
    if (letter == 'S' || (letter == 'L' && call->file))
      append_source(to, capacity, call);
    else
      append_module(to, capacity, place, letter == 'L');
    break;
  default:
    mp_append(to, capacity, "%c", letter);
  }
}

// Writes the place in `format`, cut to `capacity`, which is at least 1. Returns the length.
static size_t render(char *to, size_t capacity, const char *format, const struct place *place) {
  *to = '\0';
  for (format = mp_text_equal(format, "DEFAULT") ? "    #%n %p %F %L" : format; *format; format++)
    if (*format == '%' && format[1])
      append_field(to, capacity, *++format, place);
    else
      mp_append(to, capacity, "%c", *format);
  return mp_text_length(to);
}

// `pc` is a return address. The result is a text for each inlined call, and then an empty text.
MP_PUBLIC void __sanitizer_symbolize_pc(void *pc, const char *format, char *to, size_t capacity) {
  if (!capacity)
    return;
  char *const last = to + capacity - 1;
  struct place place = place_of((uintptr_t)pc - 1);
  struct mp_symbolizer *symbolizer = place.module ? mp_symbolizer_start() : NULL;
  const char *answer =
      place.module ? mp_symbolizer_ask(symbolizer, place.module->path, place.offset) : "";
  for (; to < last && (mp_symbolizer_next_call(&answer, &place.call) || !place.number);
       place.number++) {
    const size_t length = render(to, (size_t)(last - to), format, &place);
    to += length ? length + 1 : 0;
  }
  *to = '\0';
  mp_symbolizer_stop(symbolizer);
}

MP_PUBLIC void __sanitizer_symbolize_global(void *global, const char *format, char *to,
                                            size_t capacity) {
  if (!capacity)
    return;
  *to = '\0';
  struct place place = place_of((uintptr_t)global);
  struct mp_symbolizer *symbolizer = place.module ? mp_symbolizer_start() : NULL;
  if (symbolizer &&
      mp_symbolizer_name_global(symbolizer, place.module->path, place.offset, &place.call))
    render(to, capacity, format, &place);
  mp_symbolizer_stop(symbolizer);
}
