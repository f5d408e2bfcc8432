// A recursive-descent parser of type names. It copies what it does not understand.

#include "types/spelling.h"

#include "support/text.h"

#include <stdbool.h>
#include <string.h>

// The demangler has the same limit of length, and real names stay far below both.
enum { NAME_LIMIT = 16384, NESTING_LIMIT = 64 };

struct parser {
  const char *at;
  int depth;
  bool is_cut;
};

static void parse_type(struct parser *parser, GString *out);

static bool is_word_letter(char letter) {
  return g_ascii_isalnum(letter) || letter == '_' || letter == '$' || (unsigned char)letter >= 0x80;
}

static size_t word_length(const char *at) {
  size_t length = 0;
  while (is_word_letter(at[length]))
    length++;
  return length;
}

// Moves past `text` if it comes next.
static bool take(struct parser *parser, const char *text) {
  const bool is_next = !strncmp(parser->at, text, strlen(text));
  parser->at += is_next ? strlen(text) : 0;
  return is_next;
}

// Moves past `word` if it comes next as a whole word.
static bool take_word(struct parser *parser, const char *word) {
  return *parser->at == *word && word_length(parser->at) == strlen(word) && take(parser, word);
}

static void skip_spaces(struct parser *parser) { parser->at += strspn(parser->at, " "); }

// The position after the bracket that closes the one at `at`.
static const char *after_brackets(const char *at) {
  const char open = *at, close = (char)(open == '(' ? ')' : open + 2); // <>, [] and {} in ASCII.
  for (int depth = 0; *at; at++)
    if (!(depth += (*at == open) - (*at == close)))
      return at + 1;
  return at;
}

// Parses types that are separated by commas, and the bracket that closes them.
static GPtrArray *parse_list(struct parser *parser) {
  GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
  if (++parser->depth > NESTING_LIMIT)
    parser->at += strlen(parser->at), parser->is_cut = true;
  do {
    GString *item = g_string_new(NULL);
    parse_type(parser, item);
    g_ptr_array_add(list, g_string_free(item, FALSE));
  } while (take(parser, ","));
  parser->at += *parser->at != '\0';
  parser->depth--;
  return list;
}

static void append_list(GString *out, const GPtrArray *list, const char brackets[2]) {
  g_string_append_c(out, brackets[0]);
  for (size_t index = 0; index < list->len; index++)
    g_string_append(g_string_append(out, index ? ", " : ""), list->pdata[index]);
  g_string_append_c(out, brackets[1]);
}

// Whether `argument` is the default of a standard template whose first argument is `first`.
static bool is_default(const char *template, const char *argument, const char *first) {
  static const char *const defaults[] = {"less",        "hash",           "equal_to",
                                         "char_traits", "default_delete", "regex_traits"};
  const char *container = g_str_equal(template, "priority_queue") ? "vector" : "deque";
  for (size_t index = 0; index <= G_N_ELEMENTS(defaults); index++) {
    g_autofree char *usual = g_strdup_printf(
        "std::%s<%s>", index < G_N_ELEMENTS(defaults) ? defaults[index] : container, first);
    if (g_str_equal(argument, usual))
      return true;
  }
  return g_str_has_prefix(argument, "std::allocator<");
}

// How many arguments of a template in std have no default. For an unknown one, all.
static size_t required_arguments(const char *template) {
  static const char
      *const one[] = {"vector",   "deque",          "list",       "forward_list",       "set",
                      "multiset", "unordered_set",  "unique_ptr", "unordered_multiset", "stack",
                      "queue",    "priority_queue", NULL},
             *const two[] = {"map", "multimap", "unordered_map", "unordered_multimap", NULL};
  return g_strv_contains(one, template) || g_str_has_prefix(template, "basic_") ? 1
         : g_strv_contains(two, template)                                       ? 2
                                                                                : G_MAXSIZE;
}

// Turns std::basic_string, whose one argument is `letter`, into std::string, and the like.
static bool use_alias(GString *name, const char *letter) {
  static const char *const prefixes[][2] = {
      {"char", ""}, {"wchar_t", "w"}, {"char8_t", "u8"}, {"char16_t", "u16"}, {"char32_t", "u32"}};
  for (size_t index = 0; index < G_N_ELEMENTS(prefixes); index++)
    if (g_str_has_prefix(name->str, "std::basic_") && g_str_equal(letter, prefixes[index][0]))
      return g_string_replace(name, "basic_", prefixes[index][1], 1);
  return false;
}

// Appends a template's arguments to its name, without those that are defaults.
static void parse_arguments(struct parser *parser, GString *name) {
  g_autoptr(GPtrArray) list = parse_list(parser);
  const char *template = g_str_has_prefix(name->str, "std::") ? name->str + strlen("std::") : "";
  while (list->len > required_arguments(template) &&
         is_default(template, list->pdata[list->len - 1], list->pdata[0]))
    g_ptr_array_set_size(list, (int)list->len - 1);
  if (list->len != 1 || !use_alias(name, list->pdata[0]))
    append_list(name, list, "<>");
}

// What to write for the unnamed scope or type at `at`, or NULL if there is none.
static const char *unnamed_at(const char *at) {
  static const char *const spellings[][2] = {{"anonymous namespace", ""},
                                             {"anonymous}", ""},
                                             {"lambda", "{lambda}"},
                                             {"unnamed", "(anonymous)"},
                                             {"anonymous", "(anonymous)"}};
  for (size_t index = 0; *at && strchr("({<", *at) && index < G_N_ELEMENTS(spellings); index++)
    if (!strncmp(at + 1, spellings[index][0], strlen(spellings[index][0])) &&
        !is_word_letter(at[1 + strlen(spellings[index][0])]))
      return spellings[index][1];
  return NULL;
}

// Moves past a namespace inside std that people do not write.
static bool take_inline_namespace(struct parser *parser, const GString *name) {
  return g_str_has_prefix(name->str, "std::") &&
         (take(parser, "__cxx11::") || take(parser, "__1::") || take(parser, "__2::") ||
          take(parser, "__ndk1::") || take(parser, "__fs::") || take(parser, "_V2::"));
}

// Moves past the parameters of a function that is the scope of a local type. clang omits it.
static bool take_function_scope(struct parser *parser) {
  struct parser ahead = {.at = *parser->at == '(' ? after_brackets(parser->at) : ""};
  take(&ahead, " const");
  if (!take(&ahead, "::"))
    return false;
  parser->at = ahead.at;
  return true;
}

// Parses a qualified name, with its template arguments, into the empty `name`.
static void parse_name(struct parser *parser, GString *name) {
  for (;;) {
    if (take_inline_namespace(parser, name))
      continue;
    const char *unnamed = unnamed_at(parser->at);
    const size_t length = word_length(parser->at);
    g_string_append_len(name, unnamed ?: parser->at, unnamed ? -1 : (gssize)length);
    parser->at = unnamed ? after_brackets(parser->at) : parser->at + length;
    while (!strncmp(parser->at, "[abi:", strlen("[abi:")))
      parser->at = after_brackets(parser->at);
    if (length && take(parser, "<"))
      parse_arguments(parser, name);
    if (length && take_function_scope(parser))
      g_string_truncate(name, 0);
    else if (!take(parser, "::"))
      return;
    else if (!unnamed || *unnamed)
      g_string_append(name, "::");
  }
}

// The words of a type before its first * or bracket. They may come in any order.
struct specifiers {
  bool is_const, is_volatile, is_signed, is_unsigned, is_short, is_int;
  int longs;
};

// Moves past one keyword, and notes it.
static bool take_specifier(struct parser *parser, struct specifiers *found) {
  const struct {
    const char *word;
    bool *flag;
  } words[] = {{"const", &found->is_const},   {"volatile", &found->is_volatile},
               {"signed", &found->is_signed}, {"unsigned", &found->is_unsigned},
               {"short", &found->is_short},   {"int", &found->is_int}};
  for (size_t index = 0; index < G_N_ELEMENTS(words); index++)
    if (take_word(parser, words[index].word))
      return *words[index].flag = true;
  if (take_word(parser, "long"))
    return ++found->longs;
  return take_word(parser, "struct") || take_word(parser, "class") || take_word(parser, "enum");
}

// Appends a word, after a space if it would join the one before it.
static void append_word(GString *out, const char *word, size_t length) {
  if (length && out->len &&
      (is_word_letter(out->str[out->len - 1]) || strchr(">)", out->str[out->len - 1])))
    g_string_append_c(out, ' ');
  g_string_append_len(out, word, (gssize)length);
}

static void parse_specifiers(struct parser *parser, GString *out) {
  struct specifiers found = {0};
  g_autoptr(GString) name = g_string_new(NULL);
  for (const char *before = NULL; skip_spaces(parser), before != parser->at;) {
    before = parser->at;
    if (!take_specifier(parser, &found) && !name->len &&
        (is_word_letter(*parser->at) || unnamed_at(parser->at)))
      parse_name(parser, name);
  }
  while (g_ascii_isdigit(*name->str) && strchr("uUlL", name->str[name->len - 1]))
    g_string_truncate(name, name->len - 1);
  // In `int Point::*`, the name is the class of a pointer to a member.
  const bool is_int = (!name->len || g_str_has_suffix(name->str, "::")) && !found.is_short &&
                      !found.longs && (found.is_int || found.is_signed || found.is_unsigned);
  const char *const words[] = {found.is_const ? "const" : "",
                               found.is_volatile ? "volatile" : "",
                               found.is_unsigned ? "unsigned" : "",
                               found.is_signed && g_str_equal(name->str, "char") ? "signed" : "",
                               found.is_short ? "short" : "",
                               found.longs > 1 ? "long long"
                               : found.longs   ? "long"
                                               : "",
                               is_int ? "int" : "",
                               g_str_equal(name->str, "_Bool") ? "bool" : name->str};
  for (size_t index = 0; index < G_N_ELEMENTS(words); index++)
    append_word(out, words[index], strlen(words[index]));
}

// Parses up to a comma or a closing bracket.
static void parse_type(struct parser *parser, GString *out) {
  if (take(parser, "-"))
    g_string_append_c(out, '-');
  parse_specifiers(parser, out);
  for (; *parser->at && !strchr(",>)", *parser->at); skip_spaces(parser)) {
    const size_t length = word_length(parser->at);
    const char *start = parser->at;
    parser->at += MAX(length, 1);
    if (*start == '(' || *start == '<') {
      g_autoptr(GPtrArray) list = parse_list(parser);
      if (out->len && *start == '(' &&
          (start[1] == '*' || start[1] == '&' ||
           (list->len == 1 && *parser->at == '(' && strstr(list->pdata[0], "::*"))))
        append_word(out, "(", 1), g_string_truncate(out, out->len - 1);
      append_list(out, list, *start == '(' ? "()" : "<>");
    } else if (length || *start == '*' || *start == '&') {
      append_word(out, start, MAX(length, 1));
    } else {
      g_string_append_c(out, *start);
    }
  }
}

const char *type_spelling(const char *name) {
  g_autofree char *start = g_strndup(name, strnlen(name, NAME_LIMIT));
  g_autoptr(GString) out = g_string_new(NULL);
  struct parser parser = {start, 0, strnlen(name, NAME_LIMIT) == NAME_LIMIT};
  parse_type(&parser, out);
  g_string_append(g_string_append(out, parser.at), parser.is_cut ? "..." : "");
  return printable_interned(out->str);
}

const char *without_template_arguments(const char *name) {
  g_autoptr(GString) out = g_string_new(NULL);
  while (*name)
    if (*name == '<')
      name = after_brackets(name);
    else
      g_string_append_c(out, *name++);
  return g_intern_string(out->str);
}
