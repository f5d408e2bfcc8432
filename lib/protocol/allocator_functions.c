#include "protocol/allocator_functions.h"

#include "base/bytes.h"

const char *const mp_allocator_signatures[] = {
    "mallocx",      "tc_malloc", "mi_malloc", "scalable_malloc", "je_malloc",
    "_rjem_malloc", "rpmalloc",  "sn_malloc", "h_malloc",        NULL};

// The names are concatenated, since an array of pointers would need relocating in every process.
static const char known[] =
#define OWN(name, ...) #name "\0"
#include "protocol/allocator_functions.def"
    ;

bool mp_is_known_function(const char *name) {
  for (const char *each = known; *each; each += mp_text_length(each) + 1)
    if (mp_text_equal(name, each))
      return true;
  return false;
}

// Statistics, settings, hooks and questions. A * stands for any text.
// clang-format off
static const char *const harmless[] = {
    "*_stats", "*_stats_*", "*_version", "*_good_size", "*_usable_size", "*_object_size",
    "malloc_info", "malloc_trim", "malloc_iterate", "malloc_disable", "malloc_enable",
    "mallinfo", "mallinfo2", "mallopt", "pthread_*", "__sanitizer_*", "__scudo_*",
    // jemalloc
    "mallctl", "mallctlbymib", "mallctlnametomib", "nallocx",
    // tcmalloc
    "MallocExtension_*", "MallocHook_*", "HeapProfiler*", "IsHeapProfilerRunning", "GetHeapProfile",
    "Profiler*", "ProfilingIsEnabledForAllThreads", "RunningOnValgrind", "TCMallocGetenvSafe",
    "tc_mallinfo", "tc_mallinfo2", "tc_mallopt", "tc_nallocx", "tc_query_new_mode",
    "tc_set_new_mode",
    // mimalloc
    "mi_option_*", "mi_options_*", "mi_register_*", "mi_reserve_*", "mi_manage_*", "mi_is_*",
    "mi_process_*", "mi_profile*", "mi_pprof_*", "mi_debug_*", "mi_arenas_*", "mi_arena_area",
    "mi_arena_min_*", "mi_thread_init", "mi_thread_done", "mi_thread_id_of",
    "mi_thread_set_in_threadpool", "mi_*collect", "mi_*check_owned", "mi_*_contains",
    "mi_*_contains_block", "mi_*_visit_*", "mi_*_get_default", "mi_*_set_default", "mi_*_profile",
    "mi_heap_new", "mi_heap_new_in_arena", "mi_heap_new_ex", "mi_heap_new_qsbr", "mi_heap_delete",
    "mi_heap_get_backing", "mi_heap_main", "mi_heap_of", "mi_heap_theap", "mi_heap_set_*",
    "mi_heap_profile_disable", "mi_*heap_guarded_set_*", "mi_theap_delete",
    "mi_theap_quiescent_abandon", "mi_unsafe_heap_page_is_under_utilized", "mi_subproc_main",
    "mi_subproc_new", "mi_subproc_current", "mi_subproc_add_current_thread",
    // oneTBB
     "scalable_allocation_mode", "__TBB_malloc_proxy",
    "MallocInitializeITT",
};
// clang-format on

static bool matches(const char *pattern, const char *name) {
  for (; *pattern != '*'; pattern++, name++)
    if (*pattern != *name || !*name)
      return *pattern == *name;
  for (; !matches(pattern + 1, name); name++)
    if (!*name)
      return false;
  return true;
}

bool mp_is_harmless_function(const char *name) {
  for (size_t index = 0; index < MP_COUNT(harmless); index++)
    if (matches(harmless[index], name))
      return true;
  return false;
}
