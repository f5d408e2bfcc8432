#include "views/origins.h"

#include <string.h>

// Lists of patterns. These are matched against whole names, so that a user's own parse::malloc is
// not one of them.

static const char *const allocators[] = {
    "malloc",           "calloc",        "realloc",        "reallocarray",
    "memalign",         "aligned_alloc", "posix_memalign", "valloc",
    "pvalloc",          "operator new",  "operator new[]", "__interceptor_*",
    "___interceptor_*", "__memprof::*",  "__sanitizer::*", NULL};

static const char *const runtime_functions[] = {"std::*",  "__gnu_cxx::*", "__cxxabiv1::*",
                                                "__cxa_*", "__libc_*",     "_start",
                                                "strdup",  "strndup",      NULL};

// In C++ these are anyone's.
static const char *const rust_functions[] = {"alloc::*", "<alloc::*", "core::*", "__rust_*", NULL};

static const char *const runtime_modules[] = {
    "libc.so*",   "libc-2*",       "libm.so*",     "ld-linux*",     "libstdc++.so*",
    "libc++.so*", "libc++abi.so*", "libgcc_s.so*", "libmemprof.so", "libclang_rt.*",
    NULL};

static const char *const system_paths[] = {"/usr/include/*", "/usr/lib*",   "/lib/*",    "/lib64/*",
                                           "/usr/bin/*",     "/usr/sbin/*", "/bin/*",    "/sbin/*",
                                           "[build id*",     "[module*",    "[unknown]", NULL};

// These keep a block for each stream or variable, so many blocks mean that the program is at fault.
static const char *const keepers_of_a_few[] = {
    "*_IO_file_doallocate", "*_IO_wfile_doallocate", "*setenv", "putenv", "__add_to_environ", NULL};

static const char *const keepers[] = {"_dl_*",
                                      "*dlopen*",
                                      "dlerror",
                                      "*dlerror_run",
                                      "pthread_create*",
                                      "__pthread_create*",
                                      "*pthread_setspecific",
                                      "*setlocale",
                                      "_nl_*",
                                      "*gettext",
                                      "*textdomain*",
                                      "__gconv*",
                                      "*tzset*",
                                      "__tz*",
                                      "localtime*",
                                      "gmtime*",
                                      "mktime",
                                      "*getpw*",
                                      "*getgr*",
                                      "*gethostby*",
                                      "*getservby*",
                                      "*getprotoby*",
                                      "*nss_*",
                                      "__res_*",
                                      "__resolv_*",
                                      "*atexit*",
                                      "__new_exitfn",
                                      "on_exit",
                                      "*register_atfork",
                                      "*strerror*",
                                      "strsignal",
                                      "*backtrace",
                                      "_GLOBAL__sub_I_eh_alloc*",
                                      "std::ios_base::Init::*",
                                      "std::ios_base::sync_with_stdio",
                                      "std::locale::_S_*",
                                      "std::__use_cache*",
                                      NULL};

static bool any_matches(const char *const *patterns, const char *text) {
  for (; text && *patterns; patterns++)
    if (g_pattern_match_simple(*patterns, text))
      return true;
  return false;
}

// Many calls share a name or a path, and those are interned.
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

enum origin origin_of(const struct call *call) {
  if (call->full_name && IS_LISTED(allocators, call->name))
    return ORIGIN_ALLOCATOR;
  if (IS_LISTED(runtime_modules, base_name(call->module)) ||
      (call->full_name && IS_LISTED(runtime_functions, call->name)) ||
      (call->full_name && IS_LISTED(rust_functions, call->name) && is_rust(call)) ||
      (call->file && strstr(call->file, "/include/c++/")))
    return ORIGIN_RUNTIME;
  return IS_LISTED(system_paths, call->module) || IS_LISTED(system_paths, call->file)
             ? ORIGIN_SYSTEM
             : ORIGIN_USER;
}

enum keeping keeping_of(const struct call *call) {
  if (g_str_has_prefix(base_name(call->module), "ld-linux") ||
      (call->full_name && IS_LISTED(keepers, call->name)))
    return KEEPS_ANY;
  return call->full_name && IS_LISTED(keepers_of_a_few, call->name) ? KEEPS_A_FEW : KEEPS_NONE;
}
