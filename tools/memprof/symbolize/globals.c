#include "symbolize/globals.h"

#include "profile/holders.h"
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

void name_globals(const struct profile *profile, const GArray *holders,
                  const struct located *located, const char *label, const char **names) {
  g_autoptr(GArray) ranges = ranges_new();
  g_autoptr(GPtrArray) symbols = g_ptr_array_new();
  if (holders->len && located->binary) {
    elf_add_symbols((located->debug ?: located->binary)->elf, SHT_SYMTAB, true, ranges, symbols);
    elf_add_symbols(located->binary->elf, SHT_DYNSYM, true, ranges, symbols);
  }
  ranges_finish(ranges);
  for (size_t index = 0; index < holders->len; index++) {
    const uint32_t number = g_array_index(holders, uint32_t, index);
    const struct holder_row *holder = profile_holder(profile, number);
    const uint32_t first = ranges_find(ranges, holder->address),
                   last = ranges_find(ranges, holder->address + MAX(holder->span, 1) - 1);
    g_autofree char *place = g_strdup_printf("the global at %s+0x%lx", label, holder->address);
    names[number] = first != NO_RANGE && symbols->pdata[first]
                        ? name_of(symbols->pdata[first], last != first)
                        : printable_interned(place);
  }
}
