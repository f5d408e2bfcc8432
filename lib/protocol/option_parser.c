#include "protocol/option_parser.h"

#include "base/bytes.h"
#include "base/print.h"
#include "loader/loaded_objects.h"
#include "os/mapping.h"
#include "os/process.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

enum { FILES_LIMIT = 256, NAME_CAPACITY = 80 };

struct item {
  char name[NAME_CAPACITY];
  const char *value;
  const char *origin;
};

#define FAIL(parser, ...) (mp_append((parser)->error, sizeof(parser)->error, __VA_ARGS__), false)

static bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }
static bool is_separator(char letter) { return letter && *mp_text_find(" \t\r\n:,", letter); }

static const char *skip_blanks(const char *text) {
  while (is_blank(*text))
    text++;
  return text;
}

static const char *end_of_name(const char *text) {
  while (*text && *text != '=' && !is_separator(*text))
    text++;
  return text;
}

static bool read_flag(const char *text, enum mp_option_kind kind, bool *value) {
  *value = mp_text_is_word(text, "1") || mp_text_is_word(text, "yes") ||
           mp_text_is_word(text, "true") ||
           (kind == MP_OPTION_KIND_handling &&
            (mp_text_is_word(text, "2") || mp_text_is_word(text, "exclusive")));
  return *value || mp_text_is_word(text, "0") || mp_text_is_word(text, "no") ||
         mp_text_is_word(text, "false");
}

static bool read_number(const char *text, int64_t *value) {
  bool negative = *text == '-';
  text += negative || *text == '+';
  const char *digits = text;
  uint64_t magnitude = mp_text_read_decimal(&text);
  if (text == digits || *text || magnitude > INT64_MAX)
    return false;
  *value = negative ? -(int64_t)magnitude : (int64_t)magnitude;
  return true;
}

static bool read_signal(const char *text, int64_t *value) {
#define NAMED(name) [SIG##name] = #name
  static const char names[][sizeof "VTALRM"] = {
      NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),    NAMED(TRAP), NAMED(ABRT),
      NAMED(BUS),  NAMED(FPE),    NAMED(KILL), NAMED(USR1),   NAMED(SEGV), NAMED(USR2),
      NAMED(PIPE), NAMED(ALRM),   NAMED(TERM), NAMED(STKFLT), NAMED(CHLD), NAMED(CONT),
      NAMED(STOP), NAMED(TSTP),   NAMED(TTIN), NAMED(TTOU),   NAMED(URG),  NAMED(XCPU),
      NAMED(XFSZ), NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),  NAMED(POLL), NAMED(PWR),
      NAMED(SYS)};
  const char *short_name = mp_text_after_word(text, "sig");
  for (size_t number = 1; number < MP_COUNT(names); number++) {
    if (mp_text_is_word(short_name ? short_name : text, names[number])) {
      *value = (int64_t)number;
      return true;
    }
  }
  return read_number(text, value);
}

static bool set_option(struct mp_option_parser *parser, const struct mp_option *option,
                       const struct item *item) {
  union {
    bool flag;
    int64_t number;
    const char *text;
  } value = {.text = item->value};
  size_t size = sizeof value;
  if (option->kind == MP_OPTION_KIND_flag || option->kind == MP_OPTION_KIND_handling) {
    size = sizeof value.flag;
    if (!read_flag(item->value, option->kind, &value.flag))
      return FAIL(parser, "Invalid value for bool option %s in %s: '%s' (use 0 or 1)", option->name,
                  item->origin, item->value);
  } else if (option->kind != MP_OPTION_KIND_text) {
    bool is_signal = option->kind == MP_OPTION_KIND_signal;
    if (!(is_signal ? read_signal : read_number)(item->value, &value.number) ||
        value.number < option->least || value.number > option->most)
      return FAIL(parser, "Invalid value for int option %s in %s: '%s' (use %s from %ld to %ld)",
                  option->name, item->origin, item->value,
                  is_signal ? "a signal's name, or a number" : "a whole number", option->least,
                  option->most);
  }
  if (option->offset != MP_OPTION_NO_FIELD)
    mp_move((char *)parser->values + option->offset, &value, size);
  return true;
}

static bool expand_include_path(const char *pattern, char *path) {
  bool fits = true;
  for (; *pattern && fits; pattern++) {
    if (pattern[0] == '%' && pattern[1] == 'b')
      fits = mp_append(path, PATH_MAX, "%s", mp_process_name()), pattern++;
    else if (pattern[0] == '%' && pattern[1] == 'p')
      fits = mp_append(path, PATH_MAX, "%d", mp_process_id()), pattern++;
    else
      fits = mp_append(path, PATH_MAX, "%c", *pattern);
  }
  return fits;
}

static bool include_into(struct mp_option_parser *parser, const struct item *item, char *path,
                         char *text) {
  size_t size = 0;
  int error = expand_include_path(item->value, path)
                  ? parser->read_file(path, text, MP_OPTION_FILE_LIMIT + 1, &size)
                  : ENAMETOOLONG;
  if ((error == ENOENT || error == ENOTDIR) && mp_text_is_word(item->name, "include_if_exists"))
    return true;
  if (error)
    return FAIL(parser, "Failed to read options from '%s' (%s in %s): %s", path, item->name,
                item->origin, error == EFBIG ? "it is larger than 1 MiB" : mp_error_text(error));
  if (mp_text_length(text) != size)
    return FAIL(parser, "Failed to read options from '%s': it has zero bytes; save it as UTF-8",
                path);
  parser->depth++;
  bool parsed = mp_options_parse(parser, text, path);
  parser->depth--;
  return parsed;
}

static bool include(struct mp_option_parser *parser, const struct item *item) {
  if (parser->depth == MP_OPTION_INCLUDE_DEPTH_LIMIT || ++parser->files_read > FILES_LIMIT)
    return FAIL(parser, "%s in %s: more than %d levels or %d files; does '%s' include itself?",
                item->name, item->origin, MP_OPTION_INCLUDE_DEPTH_LIMIT, FILES_LIMIT, item->value);
  const size_t size = PATH_MAX + MP_OPTION_FILE_LIMIT + 1;
  char *room = mp_map(size, "memprof options", 0);
  if (!room)
    return FAIL(parser, "out of memory for '%s'", item->value);
  bool included = include_into(parser, item, room, room + PATH_MAX);
  mp_unmap(room, size);
  return included;
}

static bool apply(struct mp_option_parser *parser, const struct item *item) {
  if (mp_text_is_word(item->name, "include") || mp_text_is_word(item->name, "include_if_exists"))
    return include(parser, item);
  for (size_t index = 0; index < parser->option_count; index++)
    if (mp_text_is_word(item->name, parser->options[index].name))
      return set_option(parser, &parser->options[index], item);
  parser->unknown(item->name, item->origin);
  return true;
}

// Reads one `name=value` at `*text` and moves past it.
static bool read_item(struct mp_option_parser *parser, const char **text, struct item *item) {
  const char *name_end = end_of_name(*text), *start = skip_blanks(name_end);
  mp_append(item->name, sizeof item->name, "%.*s", (int)mp_min(name_end - *text, NAME_CAPACITY),
            *text);
  if (*start++ != '=')
    return FAIL(parser, "expected '=' in %s after '%s'", item->origin, item->name);
  // In "a= b=1" the value is empty, but in "a= b" it is b.
  const char *next = skip_blanks(start);
  if (*skip_blanks(end_of_name(next)) != '=' && !(next > start && *next == '#'))
    start = next;

  const char *end = start;
  if (*start == '\'' || *start == '"') {
    end = mp_text_find(start + 1, *start);
    if (!*end)
      return FAIL(parser, "unterminated string for %s in %s", item->name, item->origin);
    start++;
    *text = end + 1;
  } else {
    while (*end && !is_separator(*end))
      end++;
    *text = end;
  }
  char *value = mp_arena_take(parser->arena, (size_t)(end - start) + 1, 1);
  if (!value)
    return FAIL(parser, "out of memory for %s in %s", item->name, item->origin);
  item->value = mp_move(value, start, (size_t)(end - start));
  return true;
}

bool mp_options_parse(struct mp_option_parser *parser, const char *text, const char *origin) {
  const char *after_mark = mp_text_after(text, "\xef\xbb\xbf");
  for (text = after_mark ? after_mark : text; *text;) {
    struct item item = {.origin = origin};
    if (is_separator(*text))
      text++;
    else if (*text == '#')
      while (*text && *text != '\n' && *text != '\r')
        text++;
    else if (!read_item(parser, &text, &item) || !apply(parser, &item))
      return false;
  }
  return true;
}
