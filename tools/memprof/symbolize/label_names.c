#include "symbolize/label_names.h"

#include "support/units.h"
#include "symbolize/names.h"
#include "types/spelling.h"
#include "types/type.h"

const struct block_type *block_type_of_mangled(const char *mangled) {
  static const char prefix[] = "typeinfo name for ";
  if (!mangled)
    return NULL;
  // GCC puts a * before the name of a type that is local to its source file.
  g_autofree char *symbol = g_strconcat("_ZTS", mangled + (*mangled == '*'), NULL),
                  *demangled = full_name(symbol);
  return g_str_has_prefix(demangled, prefix)
             ? name_as_block(type_spelling(demangled + strlen(prefix)), false)
             : block_type_of(MEMPROF_FORM_OBJECT, layout_of_name(mangled), 0);
}

const char *type_name(struct label label) { return label.type ? label.type->name : NULL; }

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
