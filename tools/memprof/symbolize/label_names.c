#include "symbolize/label_names.h"

#include "support/text.h"
#include "support/units.h"
#include "symbolize/names.h"

// Replaces the standard libraries' spellings with those that people write.
static void simplify(GString *name) {
  static const char *const spellings[][2] = {
      {"std::__cxx11::", "std::"},
      {"std::__1::", "std::"},
      {"[abi:cxx11]", ""},
      {"std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string"},
      {"std::string >", "std::string>"},
      {"> >", ">>"},
      {"> >", ">>"}}; // Twice, since the matches in "> > >" overlap.
  for (size_t index = 0; index < G_N_ELEMENTS(spellings); index++)
    g_string_replace(name, spellings[index][0], spellings[index][1], 0);
}

const char *type_name(struct label label) {
  static const char prefix[] = "typeinfo name for ";
  if (!label.type)
    return NULL;
  // GCC puts a * before the name of a type that is local to its source file.
  const char *mangled = label.type + (*label.type == '*');
  g_autofree char *symbol = g_strconcat("_ZTS", mangled, NULL), *demangled = full_name(symbol);
  if (!g_str_has_prefix(demangled, prefix))
    return printable_interned(label.type);
  g_autoptr(GString) name = g_string_new(demangled + strlen(prefix));
  simplify(name);
  return printable_interned(name->str);
}

// An exact size, since a rounded one would not tell labels apart. Sizes such as 4096 are familiar
// without a comma.
static struct words size_in_words(uint64_t size) {
  return size < 10000 ? words_of("%lu", size) : count_in_words(size);
}

const char *label_name(struct label label) {
  if (label.type)
    return type_name(label);
  if (!label_has_size(label))
    return g_intern_static_string("(unknown)");
  g_autofree char *name =
      label.min_size == label.max_size
          ? g_strdup_printf("%s-byte blocks", size_in_words(label.min_size).text)
          : g_strdup_printf("blocks of %s to %s bytes", size_in_words(label.min_size).text,
                            size_in_words(label.max_size).text);
  return g_intern_string(name);
}
