#include "symbolize/names.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

// Bytes. With back-references, a mangled name can double its demangled length every few letters.
enum { NAME_LIMIT = 16384 };

struct demangling {
  GString *name;
  jmp_buf too_long;
};

static void add_piece(const char *piece, size_t size, void *context) {
  struct demangling *demangling = context;
  if (g_string_append_len(demangling->name, piece, (gssize)size)->len > NAME_LIMIT)
    longjmp(demangling->too_long, 1);
}

// Returns NULL if it is not understood, or too long.
static char *demangle_exactly(const char *symbol, int options) {
  struct demangling demangling = {.name = g_string_new(NULL)};
  if (setjmp(demangling.too_long))
    return g_string_free(demangling.name, TRUE);
  bool is_read = rust_demangle_callback(symbol, options, add_piece, &demangling) ||
                 cplus_demangle_v3_callback(symbol, options, add_piece,
                                            (g_string_truncate(demangling.name, 0), &demangling));
  return g_string_free(demangling.name, !is_read);
}

// What follows @ is a version, and what follows a dot names a copy that the compiler made. Rust's
// legacy names have dots of their own, and end in a hash.
static size_t length_without_suffix(const char *symbol) {
  enum { HASH_DIGITS = 16 };
  const char *hash = g_str_has_prefix(symbol, "_ZN") ? g_strrstr(symbol, "17h") : NULL;
  if (hash && strspn(hash + 3, "0123456789abcdef") == HASH_DIGITS && hash[3 + HASH_DIGITS] == 'E')
    return (size_t)(hash - symbol) + 3 + HASH_DIGITS + 1;
  return *symbol ? strcspn(symbol + 1, "@.") + 1 : 0;
}

static char *demangle(const char *symbol, int options) {
  g_autofree char *bare = g_strndup(symbol, length_without_suffix(symbol));
  return demangle_exactly(bare, options | DMGL_ANSI) ?: g_steal_pointer(&bare);
}

char *full_name(const char *symbol) { return demangle(symbol, DMGL_PARAMS); }

// libiberty refuses long names, and the constrained template arguments of clang 18 and later. A
// short name needs no arguments, so this demangles the longest prefix that ends before a list of
// template arguments.
static char *demangle_up_to_arguments(const char *symbol) {
  enum { LONGEST_READ = 1024 };
  const char *function = symbol + 1 + strspn(symbol + 1, "Z"); // Around a lambda or a local class.
  for (int length = (int)strnlen(function, LONGEST_READ); length > 0; length--) {
    if (function[length] != 'I')
      continue;
    g_autofree char *start =
        g_strdup_printf("_Z%.*sIiE%s", length, function, *function == 'N' ? "E" : "");
    char *name = demangle_exactly(start, DMGL_NO_OPTS);
    if (name)
      return name;
  }
  return NULL;
}

// The length of "operator" and its sign, which may look like a bracket.
static size_t operator_length(const char *name, const char *at) {
  if (!g_str_has_prefix(at, "operator") ||
      (at > name && (g_ascii_isalnum(at[-1]) || at[-1] == '_')))
    return 0;
  const char *sign = at + strlen("operator");
  if (g_str_has_prefix(sign, "()"))
    return strlen("operator()");
  return strlen("operator") + strspn(sign, "<>=-");
}

static size_t noise_length(const char *at) {
  static const char *const noise[] = {"(anonymous namespace)::", "__cxx11::", "__1::"};
  for (size_t index = 0; index < G_N_ELEMENTS(noise); index++)
    if (g_str_has_prefix(at, noise[index]))
      return strlen(noise[index]);
  return g_str_has_prefix(at, "[abi:") && strchr(at, ']') ? (size_t)(strchr(at, ']') + 1 - at) : 0;
}

char *short_name(const char *symbol) {
  g_autofree char *name = demangle(symbol, DMGL_NO_OPTS);
  if (g_str_has_prefix(symbol, name)) { // It was not mangled, or not understood.
    char *start = g_str_has_prefix(name, "_Z") ? demangle_up_to_arguments(name) : NULL;
    if (!start)
      return g_steal_pointer(&name);
    g_free(name);
    name = start;
  }
  GString *result = g_string_new(NULL);
  int depth = 0;
  for (const char *at = name; *at;) {
    size_t noise = noise_length(at), length = noise ?: operator_length(name, at);
    bool is_letter = !length;
    // In Rust, a name may begin with <Type as Trait>, which is worth keeping.
    bool opens = is_letter && (*at == '(' || (*at == '<' && at > name));
    if (is_letter && depth && (*at == ')' || (*at == '>' && at[-1] != '-')))
      depth--;
    if (!depth && !noise)
      g_string_append_len(result, at, (gssize)MAX(length, 1));
    depth += opens;
    at += MAX(length, 1);
  }
  return g_string_free(result, FALSE);
}
