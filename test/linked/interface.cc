// clang's own headers.
//
// RUN: %clangxx -O0 %s -o program && ./program 2> said && FileCheck %s < said
// RUN: %sites accesses chosen/name.* | FileCheck %s --check-prefix=SITES
// RUN: %clangxx -O0 -shared-libsan %s -o program && ./program 2>&1 | FileCheck %s

#include "../Inputs/expect.h"

#include <malloc.h>
#include <sanitizer/allocator_interface.h>
#include <sanitizer/common_interface_defs.h>
#include <sanitizer/memprof_interface.h>

#if __clang_major__ < 19
extern "C" {
size_t __sanitizer_get_allocated_size_fast(const volatile void *);
const void *__sanitizer_get_allocated_begin(const void *);
void __memprof_profile_reset();
int __sanitizer_ignore_free_hook(const volatile void *);
}
#endif
#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

static char events[32];
static size_t last_size;
static const volatile void *spared;
static bool listening;

static void note(char event) {
  if (listening)
    events[strlen(events)] = event;
}

void __sanitizer_malloc_hook(const volatile void *, size_t size) { note('M'), last_size = size; }
void __sanitizer_free_hook(const volatile void *) { note('F'); }
int __sanitizer_ignore_free_hook(const volatile void *block) { return block == spared; }

static void check_hooks() {
  for (int slot = 1; slot <= 6; slot++)
    EXPECT(
        __sanitizer_install_malloc_and_free_hooks([](const volatile void *, size_t) { note('m'); },
                                                  [](const volatile void *) {}) == slot % 6);
  listening = true;
  void *block = malloc(0);
  EXPECT(last_size == 1);
  free(nullptr);
  spared = block = realloc(block, 2);
  free(block);
  listening = false;
  EXPECT(!strcmp(events, "MmmmmmMmmmmmF") && __sanitizer_get_ownership(block));
}

static void check_queries(size_t size) {
  size_t before = __sanitizer_get_current_allocated_bytes();
  char *block = new char[size];
  EXPECT(__sanitizer_get_current_allocated_bytes() == before + size);
  EXPECT(mallinfo2().uordblks == before + size && malloc_usable_size(block) == size);
  EXPECT(__sanitizer_get_heap_size() == before + size + __sanitizer_get_free_bytes());
  EXPECT(__sanitizer_get_ownership(block) && !__sanitizer_get_ownership(block + 1));
  EXPECT(__sanitizer_get_allocated_size(block) == size && !malloc_usable_size(block + 1));
  EXPECT(__sanitizer_get_allocated_size_fast(block) == size);
  EXPECT(__sanitizer_get_allocated_begin(block + size - 1) == block);
  EXPECT(!__sanitizer_get_allocated_begin(block + size) && !__sanitizer_get_allocated_begin(&size));
  EXPECT(__sanitizer_get_estimated_allocated_size(size) == size);
  delete[] block;
  EXPECT(!__sanitizer_get_ownership(KEEP(block)));
}

int main() {
  check_queries(100), check_queries(50001), check_queries(3000001);
  __sanitizer_purge_allocator();
  EXPECT(__sanitizer_get_unmapped_bytes() >= 3000001);
  check_hooks();

  // SITES: <777> accesses=16;
  char *block = new char[777];
  __memprof_record_access(block);
  __memprof_record_access_range(block + 60, 97);
  __sanitizer_unaligned_store32(block + 1, 0x01020304);
  EXPECT(__sanitizer_unaligned_load16(block + 2) == 0x0203);

  __sanitizer_set_report_path("chosen/name");
  // CHECK: Can't create directory
  __sanitizer_set_report_path("/dev/null/name");
  EXPECT(strstr(__sanitizer_get_report_path(), "/chosen/name."));
  // CHECK: #1 0x{{.*}} in main {{.*}}interface.cc:[[@LINE+1]]
  __sanitizer_print_stack_trace();
  // CHECK: Stats: {{[0-9]+}}M malloced
  __memprof_print_accumulated_stats();
  __memprof_profile_reset();
}
