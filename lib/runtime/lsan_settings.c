#include "runtime/lsan_settings.h"

#include "base/bytes.h"
#include "base/print.h"
#include "loader/file_symbols.h"
#include "loader/loaded_objects.h"
#include "loader/modules.h"
#include "os/files.h"
#include "os/process.h"
#include "protocol/suppression_pattern.h"
#include "recorder/thread.h"
#include "runtime/options.h"

#include <errno.h>
#include <sys/auxv.h>

extern const char *__lsan_default_options(void) __attribute__((weak));
extern const char *__lsan_default_suppressions(void) __attribute__((weak));
extern int __lsan_is_turned_off(void) __attribute__((weak));

// The text must fit in one granule of the ledger. The rest of it is for the lines that we add.
#define TEXT_CAPACITY (240 * MP_KIB)
#define PATTERNS_CAPACITY (224 * MP_KIB)

enum { LSAN_EXIT_STATUS = 23 };

struct mp_lsan_settings mp_lsan = {true, true, LSAN_EXIT_STATUS, ""};
static char *text; // Mapped when the first line comes.
static size_t text_size;

// Appends a line, unless the text would then exceed `capacity`.
static bool add_line(const char *prefix, const char *line, size_t length, size_t capacity) {
  if (!text && !(text = mp_map(TEXT_CAPACITY, "memprof suppressions", MP_MAP_SPARSE)))
    return false;
  const size_t size = mp_text_length(prefix) + length + 1;
  if (text_size + size >= capacity)
    return false;
  text[text_size] = '\0';
  mp_append(text + text_size, size + 1, "%s%.*s\n", prefix, (int)length, line);
  text_size += size;
  mp_lsan.suppressions = text;
  return true;
}

static void note_unread(const char *origin, const char *reason) {
  char line[PATH_MAX] = "";
  mp_append(line, sizeof line, "%s: %s", origin, reason);
  add_line(MP_SUPPRESSIONS_UNREAD, line, (size_t)(mp_text_find(line, '\n') - line), TEXT_CAPACITY);
}

// Appends the lines of a file's contents, which may be NULL. `origin` names them in a note.
static void add_lines(const char *lines, const char *origin) {
  for (lines = lines ? mp_text_after(lines, "\xef\xbb\xbf") ?: lines : ""; *lines;) {
    while (mp_is_one_of(*lines, " \t\r\n"))
      lines++;
    const char *const start = lines, *end = lines;
    for (; *lines && !mp_is_one_of(*lines, "\r\n"); lines++)
      end = mp_is_one_of(*lines, " \t") ? end : lines + 1;
    if (end > start && *start != '#' &&
        !add_line("", start, (size_t)(end - start), PATTERNS_CAPACITY)) {
      note_unread(origin, "a process keeps only 224 KiB of patterns");
      return;
    }
  }
}

// As in LeakSanitizer, a relative path that leads nowhere is tried in the program's folder.
static void add_file(const char *path) {
  const size_t capacity = MP_OPTION_FILE_LIMIT + 1;
  char *contents = *path ? mp_map(capacity, "memprof options", MP_MAP_SPARSE) : NULL;
  if (!contents)
    return;
  size_t size = 0;
  int error = mp_file_read(path, contents, capacity, &size);
  const char *program = mp_modules_first() ? mp_modules_first()->path : "";
  char beside[PATH_MAX] = "";
  if (error == ENOENT && *path != '/' &&
      mp_append(beside, sizeof beside, "%.*s%s", (int)(mp_path_base_name(program) - program),
                program, path))
    error = mp_file_read(beside, contents, capacity, &size);
  if (error)
    note_unread(path, error == EFBIG ? "it is larger than 1 MiB" : mp_error_text(error));
  else if (mp_text_length(contents) != size)
    note_unread(path, "it has zero bytes; save it as UTF-8");
  else
    add_lines(contents, path);
  mp_unmap(contents, capacity);
}

static void ignore_option(const char *name, const char *origin) { (void)name, (void)origin; }

// Applies the program's default options, which may be NULL, and then the variable. `suppressions`
// gets the path of the file.
static void parse_options(const char *defaults) {
#define ROW(kind, name)                                                                            \
  {                                                                                                \
    #name, MP_OPTION_KIND_##kind, offsetof(struct mp_lsan_settings, name), INT32_MIN, INT32_MAX    \
  }
  static const struct mp_option table[] = {ROW(flag, detect_leaks), ROW(flag, leak_check_at_exit),
                                           ROW(number, exitcode), ROW(text, suppressions)};
  static struct mp_arena arena;
  struct mp_option_parser parser = {table,  MP_COUNT(table), &mp_lsan,
                                    &arena, ignore_option,   .read_file = mp_file_read};
  // Whoever starts a set-user-id program must not choose files for it to read.
  const char *variable = getauxval(AT_SECURE) ? NULL : mp_process_variable("LSAN_OPTIONS");
  const bool is_parsed = mp_options_parse(&parser, defaults ?: "", "__lsan_default_options") &&
                         mp_options_parse(&parser, variable ?: "", "LSAN_OPTIONS");
  const char *path = mp_lsan.suppressions;
  mp_lsan.suppressions = "";
  if (!is_parsed)
    note_unread("LeakSanitizer's options", parser.error);
  add_file(path);
}

enum { OPTIONS, SUPPRESSIONS, IS_TURNED_OFF, HOOK_COUNT };

// Finds the functions that the executable defines. A library's are left alone: it has not been
// initialized yet, and LeakSanitizer's own defaults take precedence over them too.
static void find_hooks(void *hooks[HOOK_COUNT]) {
  static const char *const names[] = {"__lsan_default_options", "__lsan_default_suppressions",
                                      "__lsan_is_turned_off"};
  void *const bound[] = {__lsan_default_options, __lsan_default_suppressions, __lsan_is_turned_off};
  const struct mp_module *program = mp_modules_first();
  for (size_t hook = 0; hook < HOOK_COUNT; hook++)
    hooks[hook] =
        program && mp_range_holds(program->extent, (uintptr_t)bound[hook]) ? bound[hook] : NULL;
  if (program && !mp_range_holds(program->extent, (uintptr_t)&mp_lsan)) // Or the linker has looked.
    mp_find_unexported(names, hooks, HOOK_COUNT);
}

// Calls a function of the program that returns a text. Both may be NULL.
static const char *text_from(void *hook) { return hook ? ((const char *(*)(void))hook)() : NULL; }

// The linked runtime starts twice if the program's function for default options allocates.
void mp_lsan_settings_load(void) {
  mp_lsan.suppressions = "";
  text_size = 0;
  void *hooks[HOOK_COUNT];
  find_hooks(hooks);
  parse_options(text_from(hooks[OPTIONS]));
  add_file(mp_options.suppressions);
  add_lines(text_from(hooks[SUPPRESSIONS]), "__lsan_default_suppressions");
  const bool is_turned_off = hooks[IS_TURNED_OFF] && ((int (*)(void))hooks[IS_TURNED_OFF])();
  const char *reason = is_turned_off                 ? "__lsan_is_turned_off()"
                       : !mp_lsan.detect_leaks       ? "LeakSanitizer's detect_leaks=0"
                       : !mp_lsan.leak_check_at_exit ? "LeakSanitizer's leak_check_at_exit=0"
                                                     : NULL;
  mp_lsan.detect_leaks &= !is_turned_off;
  if (reason)
    mp_lsan_turn_off_at_exit(reason);
  else if (mp_current_ledger())
    mp_lsan_settings_store(mp_current_ledger());
}

// The text only grows, so a reader that pairs the old size with the new text gets the old text.
void mp_lsan_settings_store(struct mp_ledger *ledger) {
  const mp_ref ref =
      text_size ? mp_ledger_take(ledger, &(struct mp_ledger_buffer){0, 0},
                                 mp_round_up(text_size, sizeof(uint64_t)), sizeof(uint64_t))
                : 0;
  if (!ref)
    return;
  mp_move(mp_ledger_at(&ledger->view, ref), text, text_size);
  MP_RELEASE(ledger->view.header->suppressions, ref);
  MP_RELEASE(ledger->view.header->suppressions_size, (uint32_t)text_size);
}

void mp_lsan_turn_off_at_exit(const char *reason) {
  add_line(MP_LEAK_CHECK_OFF, reason, mp_text_length(reason), TEXT_CAPACITY);
  if (mp_current_ledger())
    mp_lsan_settings_store(mp_current_ledger());
}
