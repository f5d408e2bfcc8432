#include "analysis/sites/origins.h"

#include <string.h>

// Lists of patterns. These are matched against whole names, so that a user's own parse::malloc is
// not one of them.

static const char *const allocators[] = {"malloc",
                                         "calloc",
                                         "realloc",
                                         "reallocarray",
                                         "memalign",
                                         "aligned_alloc",
                                         "posix_memalign",
                                         "valloc",
                                         "pvalloc",
                                         "operator new",
                                         "operator new[]",
                                         "memprof_pool_*",
                                         "heaptrack_*",
                                         "__interceptor_*",
                                         "___interceptor_*",
                                         "__memprof::*",
                                         "__sanitizer::*",
                                         "__rust_alloc*",
                                         "__rust_realloc",
                                         "__rdl_*",
                                         "je_*",
                                         "_rjem_*",
                                         NULL};

// The sources of allocators that are linked statically, and may be inlined into the program.
static const char *const allocator_files[] = {"*/jemalloc/src/*", "*/include/jemalloc/*",
                                              "*jemallocator*/src/lib.rs", NULL};

static const char *const runtime_functions[] = {
    "std::*", "__gnu_cxx::*", "__cxxabiv1::*",      "__cxa_*", "__libc_*", "_start",
    "strdup", "strndup",      "MallocExtension::*", NULL};

// These names count only in Rust code, since a C++ program may have such namespaces.
static const char *const rust_allocators[] = {"alloc::alloc::*", "<alloc::alloc::*",
                                              "std::sys::alloc::*", "__rustc::*", NULL};
static const char *const rust_functions[] = {
    "alloc::*",     "<alloc::*",     "core::*", "<core::*", "<std::*",
    "hashbrown::*", "<hashbrown::*", "<? as *", "<&? as *", "<[?] as *",
    "<str as *",    "<&mut ? as *",  "__rust*", "__rdl_*",  NULL};

static const char *const runtime_files[] = {"*/include/c++/*",  "/rustc/*",
                                            "/rust/deps/*",     "*/rustlib/src/rust/*",
                                            "/usr/src/rustc-*", NULL};

static const char *const runtime_modules[] = {
    "libc.so*",       "libc-2*",        "libm.so*",      "ld-linux*",    "ld-2.*",
    "libpthread.so*", "libpthread-2*",  "libdl.so*",     "libdl-2*",     "librt.so*",
    "librt-2*",       "libm-2*",        "libstdc++.so*", "libc++.so*",   "libc++abi.so*",
    "libgcc_s.so*",   "libmemprof*.so", "libclang_rt.*", PROCESS_MODULE, NULL};

static const char *const system_paths[] = {
    "/usr/include/*", "/usr/lib*", "/lib/*",     "/lib64/*", "/usr/bin/*",   "/usr/sbin/*",
    "/bin/*",         "/sbin/*",   "[build id*", "[module*", UNKNOWN_MODULE, NULL};

// What a script's author did not write: the runtimes of languages, and installed packages.
static const char *const language_modules[] = {
    "python*", "libpython*", "node", "nodejs", "libnode*", "libv8*", "libjvm.so", "java", NULL};
static const char *const package_paths[] = {"*/site-packages/*",
                                            "*/dist-packages/*",
                                            "*/lib/python3*",
                                            "<frozen *",
                                            "*/node_modules/*",
                                            "node:*",
                                            NULL};
static const char *const java_packages[] = {"java.*", "javax.*",   "jdk.*",
                                            "sun.*",  "com.sun.*", NULL};

// With its debug file, libc's functions have internal names such as __GI___libc_setlocale, so the
// patterns below match the end of a name. Without it, only exported functions have names.

// These keep a block for each stream or variable, so many blocks mean that the program is at fault.
static const char *const keeps_a_few[] = {
    "*_IO_file_doallocate", "*_IO_wfile_doallocate",  "*setenv", "*putenv",
    "*add_to_environ",      "*_IO_default_pbackfail", NULL};

static const char *const thread_makers[] = {"*pthread_create*", "*_dl_allocate_tls*", NULL};

// The caller must free what these functions allocate directly. What their callees load is kept.
static const char *const openers[] = {"*gconv_open", NULL};

static const char *const keeps_any[] = {
    // The loader and threads.
    "*_dl_*", "*dlopen*", "*dlerror*", "*pthread_setspecific", "backtrace", "*__backtrace",
    // Exit and fork handlers.
    "*atexit*", "*new_exitfn", "*on_exit", "*register_atfork", "*register_printf_*",
    // Locales, messages and conversions.
    "*setlocale", "_nl_*", "*gettext", "*textdomain*", "__gconv*", "*wcsmbs_load_conv", "*mbrtowc",
    "*wcrtomb", "*btowc", "*wctob", "*mbs*towcs", "*wcs*tombs", "*mbtowc", "*wctomb", "*strerror*",
    "*strsignal", "*fcvt",
    // Time zones.
    "*tzset*", "__tz*", "*localtime*", "*gmtime*", "*mktime", "*timegm", "*strftime*", "*ctime*",
    // Databases, and results that the next call overwrites.
    "*getpw*", "*getgr*", "*getsp*", "*getsg*", "*gethostby*", "*getservby*", "*getprotoby*",
    "*getnetby*", "*getrpcby*", "*getaliasby*", "*gethostent", "*getservent", "*getprotoent",
    "*getnetent", "*getmntent", "*getfs*", "*getut*", "*utmpname", "*getusershell", "*ttyname",
    "*getpass", "*nss_*", "__res_*", "__resolv_*", "*check_pf", "gaiconf_init",
    // libstdc++.
    "_GLOBAL__sub_I_eh_alloc*", "std::ios_base::Init::*", "std::ios_base::sync_with_stdio",
    "std::locale::_S_init*", "std::__use_cache*",
    // tcmalloc.
    "MallocExtension::*",
    // Rust's standard library.
    "std::rt::init", "std::io::stdio::std*", NULL};

// Whether the text has the pattern's first run of plain characters. That rules out most patterns,
// which g_pattern_match_simple() would compile anew for each text.
static bool may_match(const char *pattern, const char *text) {
  const char *plain = pattern + strspn(pattern, "*?");
  const size_t length = strcspn(plain, "*?");
  return plain == pattern ? !strncmp(text, plain, length)
                          : memmem(text, strlen(text), plain, length) != NULL;
}

bool any_matches(const char *const *patterns, const char *text) {
  for (; text && *patterns; patterns++)
    if (may_match(*patterns, text) && g_pattern_match_simple(*patterns, text))
      return true;
  return false;
}

// any_matches() with a cache. Many calls share a name or path, and those are interned.
static bool is_listed(const char *const *patterns, GHashTable **answers, const char *text) {
  *answers = *answers ?: g_hash_table_new(NULL, NULL);
  void *answer;
  if (!g_hash_table_lookup_extended(*answers, text, NULL, &answer)) {
    answer = GINT_TO_POINTER(any_matches(patterns, text));
    g_hash_table_insert(*answers, (char *)text, answer);
  }
  return answer;
}

#define IS_LISTED(patterns, text)                                                                  \
  (__extension__({                                                                                 \
    static GHashTable *answers;                                                                    \
    is_listed(patterns, &answers, text);                                                           \
  }))

// A C++ signature has parameters.
static bool is_rust(const struct call *call) {
  return call->file ? g_str_has_suffix(call->file, ".rs") : !strchr(call->full_name, '(');
}

// rustc makes a main() of its own, which has no source.
static bool is_rust_start(const struct call *call, const struct symbols *symbols) {
  if (call->file || !g_str_equal(call->name, "main"))
    return false;
  for (size_t number = 0; number < symbols->calls->len; number++)
    if (symbols_call(symbols, number)->module == call->module &&
        g_str_has_prefix(symbols_call(symbols, number)->name, "std::rt::lang_start"))
      return true;
  return false;
}

bool is_runtime_module(const char *path) { return IS_LISTED(runtime_modules, base_name(path)); }

bool is_system_path(const char *path) { return !path || IS_LISTED(system_paths, path); }

// Where generated code has names, the user's code is the script or Java program, and native code
// only if it has source lines and belongs to neither the language's runtime nor a package.
static bool serves_generated_code(const struct call *call) {
  if (call->is_generated)
    return call->is_builtin || IS_LISTED(package_paths, call->file) ||
           IS_LISTED(java_packages, call->name);
  return !call->file || IS_LISTED(package_paths, call->module) ||
         IS_LISTED(language_modules, base_name(call->module));
}

enum origin origin_of(const struct call *call, const struct symbols *symbols) {
  if (call->is_generated)
    return serves_generated_code(call) ? ORIGIN_SYSTEM : ORIGIN_USER;
  if (call->full_name &&
      (IS_LISTED(allocators, call->name) || IS_LISTED(allocator_files, call->file) ||
       (IS_LISTED(rust_allocators, call->name) && is_rust(call))))
    return ORIGIN_ALLOCATOR;
  if (is_runtime_module(call->module) ||
      (call->full_name && IS_LISTED(runtime_functions, call->name)) ||
      (call->full_name && IS_LISTED(rust_functions, call->name) && is_rust(call)) ||
      IS_LISTED(runtime_files, call->file) || is_rust_start(call, symbols))
    return ORIGIN_RUNTIME;
  return IS_LISTED(system_paths, call->module) || IS_LISTED(system_paths, call->file) ||
                 (symbols->has_generated_names && serves_generated_code(call))
             ? ORIGIN_SYSTEM
             : ORIGIN_USER;
}

enum keeping keeping_of(const struct call *call) {
  const char *name = call->full_name ? call->name : NULL;
  if (IS_LISTED(thread_makers, name))
    return KEEPS_FOR_THREADS;
  if (IS_LISTED(openers, name))
    return KEEPS_WHAT_IT_LOADS;
  if (g_str_has_prefix(base_name(call->module), "ld-") || IS_LISTED(keeps_any, name))
    return KEEPS_ANY;
  return IS_LISTED(keeps_a_few, name) ? KEEPS_A_FEW : KEEPS_NONE;
}
