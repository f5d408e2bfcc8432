#include "analysis/sites/uncounted_code.h"

#include "analysis/sites/origins.h"
#include "support/text.h"
#include "symbolize/names.h"

// Lists of patterns, for symbols as the linker has them.

// These take no pointer to the program's data, or pass it on to a function that is counted.
static const char *const harmless_functions[] = {
    // Starting, ending and errors.
    "__libc_*", "__cxa_*", "__gxx_personality_*", "_Unwind_*", "__register_atfork", "abort", "exit",
    "__assert_fail", "__stack_chk_fail", "__errno_location", "__tls_get_addr", "strerror", "raise",
    // What the runtime itself imports.
    "clone", "fcloseall", "getauxval", "gnu_get_libc_version", "makecontext",
    "pthread_getcpuclockid", "pthread_key_create", "pthread_self", "pthread_setspecific",
    "sigfillset", "__lsan_*",
    // Numbers and characters.
    "__ctype_*", "tolower", "toupper", "rand", "srand", "random", "srandom", "?rand48", "sqrt",
    "sqrtf", "pow", "powf", "exp", "expf", "exp2", "log", "logf", "log2", "log10", "sin", "cos",
    "tan", "atan", "atan2", "floor", "floorf", "ceil", "ceilf", "round", "fmod", "ldexp",
    // Descriptors, streams and processes.
    "close", "dup", "dup2", "lseek*", "isatty", "fileno", "fclose", "fflush", "fseek*", "ftell*",
    "rewind", "feof", "ferror", "getc", "fgetc", "getchar", "putc", "fputc", "putchar", "getpid",
    "getppid", "fork", "kill", "sleep", "usleep", "clock", "sysconf", "getpagesize", "sched_yield",
    // libstdc++: operators, exceptions, and numbers in streams.
    "_Znw*", "_Zna*", "_Zdl*", "_Zda*", "_ZSt*__throw_*", "_ZSt9terminatev",
    "_ZSt15get_new_handlerv", "_ZNSt9bad_alloc*", "_ZNSt8ios_base4Init*",
    "_ZSt21ios_base_library_initv", "_ZNSo3putEc", "_ZNSo5flushEv", "_ZNSo9_M_insert*", "_ZNSolsE?",
    "_ZSt4endl*", "_ZNKSt5ctypeIcE13_M_widen_initEv", "_ZNSaIcE*", "_ZNSt6chrono*",
    "_ZNKSt8__detail20_Prime_rehash_policy*", NULL};

static const char *const users_of_small_objects[] = {
    "open", "open64", "openat*", "__open*_2", "creat*", "fopen*", "fdopen", "access", "unlink",
    "mkdir", "*stat", "*stat64", "getenv", "perror", "pipe", "pipe2", "time", "clock_gettime",
    "gettimeofday", "nanosleep", "setlocale", "newlocale", "pthread_create", "pthread_join",
    "pthread_mutex*", "pthread_cond*", "pthread_rwlock*", "pthread_once", "sem_*",
    "_ZNSt9basic_ios*", "_ZNSt6thread*", "_ZNSt18condition_variable*",
    // These call memcpy, memcmp or fwrite, which are counted, for all but single characters.
    "_ZNSt7__cxx1112basic_string*", "_ZNKSt7__cxx1112basic_string*7compare*",
    "_ZSt16__ostream_insert*", "_ZNSo5write*",
    // These access only the links in a container's nodes.
    "_ZSt*_Rb_tree_*", "_ZNSt8__detail15_List_node_base*", NULL};

// Like libc, these see a block only through a function that the program imports.
static const char *const further_system_modules[] = {"linux-vdso*", "libresolv.so*", "libresolv-2*",
                                                     "libutil.so*", "libutil-2*",    NULL};

// The object files that the compiler driver and our archives add to a program.
static const char *const support_units[] = {
    "",           "*crt*.o",      "crtstuff.c",      "crtbegin.c",   "crtend.c",
    "abi-note.c", "elf-init.c",   "static-reloc.c",  "*.oS",         "memprof.o",
    "preinit.c",  "hinted_new.c", "operator_new.cc", "new_tokens.c", NULL};

// The compiler adds this function to each unit that it instruments.
#define UNIT_MARKER "memprof.module_ctor"

// See mp_count_hashed_bytes(). Runtimes from before profiles had clocks did not count this
// function.
#define HASH_FUNCTION "_ZSt11_Hash_bytesPKvmm"

struct search {
  struct uncounted_code found;
  GHashTable *counted; // Interned names that instrumented modules and the runtime export.
  GPtrArray *imports;  // Interned names of the functions that the modules import.
  const char *unit;    // The compilation unit being read; NULL once it proves to be instrumented.
  bool has_marker;
};

static void note(struct search *search, struct uncounted_code code) {
  if (code.reach > search->found.reach)
    search->found = (struct uncounted_code){code.reach, printable_interned(code.example)};
}

typedef void symbol_visitor(struct search *search, const GElf_Sym *symbol, const char *name);

static void visit_symbols(Elf *elf, GElf_Word type, symbol_visitor *visit, struct search *search) {
  FOR_EACH_ELF_SYMBOL(symbol, elf, type) { visit(search, &symbol.entry, symbol.name ?: ""); }
}

static void end_unit(struct search *search) {
  if (search->unit && !any_matches(support_units, search->unit))
    note(search, (struct uncounted_code){REACHES_ANY_BLOCK, search->unit});
  search->unit = NULL;
}

// A file symbol comes before the local symbols of its unit.
static void take_local(struct search *search, const GElf_Sym *symbol, const char *name) {
  if (GELF_ST_TYPE(symbol->st_info) == STT_FILE) {
    end_unit(search);
    search->unit = name;
  } else if (g_str_has_prefix(name, UNIT_MARKER)) {
    search->unit = NULL;
    search->has_marker = true;
  }
}

static void take_export(struct search *search, const GElf_Sym *symbol, const char *name) {
  if (symbol->st_shndx != SHN_UNDEF)
    g_hash_table_add(search->counted, (char *)g_intern_string(name));
}

// A weak reference without a type was not defined by any library at link time.
static void take_import(struct search *search, const GElf_Sym *symbol, const char *name) {
  const int type = GELF_ST_TYPE(symbol->st_info);
  if (symbol->st_shndx == SHN_UNDEF &&
      (type == STT_FUNC || (type == STT_NOTYPE && GELF_ST_BIND(symbol->st_info) != STB_WEAK)))
    g_ptr_array_add(search->imports, (char *)g_intern_string(name));
}

static void inspect(struct search *search, struct locator *locator, const struct module *module) {
  const char *path = printable_interned(module->path ?: "a module");
  const bool is_ours = g_str_has_prefix(base_name(path), "libclang_rt.memprof");
  if (!is_ours && (is_runtime_module(path) || any_matches(further_system_modules, base_name(path))))
    return;
  struct located located = locator_find(locator, module);
  search->has_marker = is_ours;
  if (located.binary)
    visit_symbols(located.binary->elf, SHT_DYNSYM, take_export, search);
  if (located.binary && !is_ours) {
    visit_symbols(located.binary->elf, SHT_DYNSYM, take_import, search);
    visit_symbols((located.debug ?: located.binary)->elf, SHT_SYMTAB, take_local, search);
  }
  end_unit(search);
  if (!search->has_marker)
    note(search, (struct uncounted_code){REACHES_ANY_BLOCK, base_name(path)});
  located_clear(&located);
}

struct uncounted_code find_uncounted_code(const struct profile *profile,
                                          const struct search_places *places) {
  g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
  g_autoptr(GPtrArray) imports = g_ptr_array_new();
  struct search search = {.counted = counted, .imports = imports};
  g_autoptr(owned_locator) locator = locator_new(places, profile, NULL);
  if (!locator)
    return (struct uncounted_code){REACHES_ANY_BLOCK, "the program"};
  for (size_t number = 0; number < profile->modules->len && search.found.reach != REACHES_ANY_BLOCK;
       number++)
    inspect(&search, locator, profile->modules->pdata[number]);
  if (profile->clock_count)
    g_hash_table_add(counted, (char *)g_intern_string(HASH_FUNCTION));
  for (size_t index = 0; index < imports->len; index++) {
    const char *symbol = imports->pdata[index];
    if (g_hash_table_contains(counted, symbol) || any_matches(harmless_functions, symbol))
      continue;
    g_autofree char *name = short_name(symbol);
    note(&search,
         (struct uncounted_code){any_matches(users_of_small_objects, symbol) ? REACHES_SMALL_OBJECTS
                                                                             : REACHES_ANY_BLOCK,
                                 name});
  }
  return search.found;
}
