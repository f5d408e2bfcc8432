#include "symbolize/globals.h"

#include "support/text.h"
#include "symbolize/names.h"
#include "symbolize/ranges.h"

// gcc calls a function's static variable name.1, and LLVM splits a structure into name.0 and so on.
static const char *name_of(const char *symbol, bool goes_on) {
  g_autofree char *stem = g_strdup(symbol);
  for (char *dot;
       (dot = strrchr(stem, '.')) && (g_ascii_isdigit(dot[1]) || g_str_equal(dot, ".llvm"));)
    *dot = '\0';
  g_autofree char *name = short_name(stem);
  g_autofree char *text = g_strconcat(name, goes_on ? " or a later global" : "", NULL);
  return printable_interned(text);
}

const struct module *module_of_global(const struct profile *profile,
                                      const struct retainer *retainer) {
  return retainer->kind == MEMPROF_HOLDER_GLOBAL && retainer->subject
             ? profile_frame(profile, retainer->subject - 1)->module
             : NULL;
}

struct globals {
  GArray *ranges;
  GPtrArray *symbols;
};

struct globals *globals_of(const struct located *located) {
  struct globals *self = g_new(struct globals, 1);
  *self = (struct globals){ranges_new(), g_ptr_array_new()};
  elf_add_symbols((located->debug ?: located->binary)->elf, SHT_SYMTAB, true, self->ranges,
                  self->symbols);
  elf_add_symbols(located->binary->elf, SHT_DYNSYM, true, self->ranges, self->symbols);
  ranges_finish(self->ranges);
  return self;
}

void globals_free(struct globals *self) {
  g_array_unref(self->ranges);
  g_ptr_array_unref(self->symbols);
  g_free(self);
}

const char *name_of_global(const struct globals *self, struct name_key key) {
  const uint32_t first = ranges_find(self->ranges, key.address),
                 last = ranges_find(self->ranges, key.address + MAX(key.span - 1, 1) - 1);
  return first != NO_RANGE && self->symbols->pdata[first]
             ? name_of(self->symbols->pdata[first], last != first)
             : NULL;
}
