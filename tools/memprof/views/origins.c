#include "views/origins.h"

#include <string.h>

// Lists of patterns. These are matched against whole names, so that a user's own parse::malloc is
// not one of them.

static const char *const allocators[] = {
    "malloc",           "calloc",        "realloc",        "reallocarray",
    "memalign",         "aligned_alloc", "posix_memalign", "valloc",
    "pvalloc",          "operator new",  "operator new[]", "__interceptor_*",
    "___interceptor_*", "__memprof::*",  "__sanitizer::*", NULL};

static const char *const runtime_functions[] = {
    "std::*",  "__gnu_cxx::*", "__cxxabiv1::*", "__cxa_*", "__libc_*", "_start", "strdup",
    "strndup", "alloc::*",     "<alloc::*",     "core::*", "__rust_*", NULL};

static const char *const runtime_modules[] = {
    "libc.so*",   "libc-2*",       "libm.so*",     "ld-linux*",     "libstdc++.so*",
    "libc++.so*", "libc++abi.so*", "libgcc_s.so*", "libmemprof.so", "libclang_rt.*",
    NULL};

static const char *const system_paths[] = {"/usr/include/*", "/usr/lib*",   "/lib/*",    "/lib64/*",
                                           "/usr/bin/*",     "/usr/sbin/*", "/bin/*",    "/sbin/*",
                                           "[build id*",     "[module*",    "[unknown]", NULL};

static const char *const keepers[] = {"_IO_file_doallocate",
                                      "*_IO_file_doallocate",
                                      "*_IO_wfile_doallocate",
                                      "_dl_*",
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
                                      "*setenv",
                                      "putenv",
                                      "__add_to_environ",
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

enum origin origin_of(const struct call *call) {
  if (call->full_name && IS_LISTED(allocators, call->name))
    return ORIGIN_ALLOCATOR;
  if (IS_LISTED(runtime_modules, base_name(call->module)) ||
      (call->full_name && IS_LISTED(runtime_functions, call->name)) ||
      (call->file && strstr(call->file, "/include/c++/")))
    return ORIGIN_RUNTIME;
  return IS_LISTED(system_paths, call->module) || IS_LISTED(system_paths, call->file)
             ? ORIGIN_SYSTEM
             : ORIGIN_USER;
}

bool keeps_until_exit(const struct call *call) {
  return g_str_has_prefix(base_name(call->module), "ld-linux") ||
         (call->full_name && IS_LISTED(keepers, call->name));
}

bool pattern_matches(const char *pattern, const char *text) {
  if (!text)
    return false;
  if (strpbrk(pattern, "*?"))
    return g_pattern_match_simple(pattern, text);
  size_t before = strlen(text) - strlen(pattern);
  return g_str_has_suffix(text, pattern) &&
         (!before || text[before - 1] == '/' || text[before - 1] == ':');
}

bool function_matches(const char *pattern, const struct call *call) {
  return pattern_matches(pattern, call->name) ||
         (call->full_name && g_str_equal(pattern, call->full_name));
}
