// The forms of operator new that take a hint, and the forms of operator delete, which must
// recognise a cold block. All are weak, so that a program's own definitions win.
//
// Invariant: cold blocks exist only if every operator delete in the process resolves to this copy
//            of the library. When the cold heap fails, the plain operator new is called.
// Ordering:  decide() runs once, and sets `noticed_below` last. That is read with acquire.

#include "hints/heaps.h"
#include "hints/new_forms.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define PUBLIC __attribute__((weak, visibility("default")))
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

// A hint is a byte, and values below LEAST_WARM_HINT mean cold.
enum { LEAST_WARM_HINT = 128, HINT_COUNT = 256, USUAL_ALIGNMENT = 16 };

// Unused arguments are harmless in this calling convention, so one type serves all forms.
typedef void *any_new(size_t size, size_t second, size_t third, size_t fourth);
typedef void any_delete(void *block, size_t second, size_t third);

// FORM(name, symbol, the form that the standard has it call, that one's alignment)
#define DELETE_FORMS_OF(FORM, kind, symbol)                                                        \
  FORM(kind, symbol, delete, 0)                                                                    \
  FORM(aligned_##kind, symbol ALIGNED, aligned_delete, second)                                     \
  FORM(sized_##kind, symbol "m", kind, 0)                                                          \
  FORM(nothrow_##kind, symbol NOTHROW, kind, 0)                                                    \
  FORM(sized_aligned_##kind, symbol "m" ALIGNED, aligned_##kind, third)                            \
  FORM(nothrow_aligned_##kind, symbol ALIGNED NOTHROW, aligned_##kind, second)
#define DELETE_FORMS(FORM)                                                                         \
  DELETE_FORMS_OF(FORM, delete, "_ZdlPv") DELETE_FORMS_OF(FORM, array_delete, "_ZdaPv")

// Distinguishes a copy of this library in another module from an allocator that takes hints.
PUBLIC const char __memprof_hints = 1;

// The link flags name this symbol as undefined, to pull in this file. Unlike --whole-archive, that
// flag may be given twice.
__attribute__((visibility("hidden"))) const char __memprof_hints_anchor = 1;

static unsigned noticed_below = HINT_COUNT; // Other hints go straight to the plain operator.
static const struct cold_heap *heap;
static bool advises;
static void decide_once(void);

static void *cold_block(size_t size, size_t alignment) {
  if (!heap || size > __memprof_cold_range.capacity || alignment - 1 >= COLD_SPAN_SIZE ||
      alignment & (alignment - 1))
    return NULL;
  void *block = heap->allocate(size ?: 1, alignment);
  if (block && advises)
    __memprof_cold_advise(size);
  return block;
}

#define DEFINE_NEW(symbol, is_aligned, hint)                                                       \
  __attribute__((visibility("default"))) any_new plain##symbol __asm__(#symbol);                   \
  PUBLIC any_new hinted##symbol __asm__(MP_HINTED_SYMBOL(symbol));                                 \
  static any_new *next##symbol;                                                                    \
  __attribute__((noinline)) static void *notice##symbol(size_t size, size_t second, size_t third,  \
                                                        size_t fourth) {                           \
    decide_once();                                                                                 \
    void *block = (uint8_t)(hint) < LEAST_WARM_HINT                                                \
                      ? cold_block(size, (is_aligned) ? second : USUAL_ALIGNMENT)                  \
                      : NULL;                                                                      \
    return block ?: (next##symbol ?: plain##symbol)(size, second, third, fourth);                  \
  }                                                                                                \
  void *hinted##symbol(size_t size, size_t second, size_t third, size_t fourth) {                  \
    if (__builtin_expect((uint8_t)(hint) < __atomic_load_n(&noticed_below, __ATOMIC_ACQUIRE), 0))  \
      return notice##symbol(size, second, third, fourth);                                          \
    return plain##symbol(size, second, third, fourth);                                             \
  }
MP_NEW_FORMS(DEFINE_NEW)
MP_DEFINE_SIZE_RETURNING_FORMS(PUBLIC)

#define DEFINE_DELETE(name, symbol, base, alignment)                                               \
  static any_delete first_##name, *next_##name = first_##name;                                     \
  static void first_##name(void *block, size_t second, size_t third) {                             \
    decide_once();                                                                                 \
    next_##name(block, second, third);                                                             \
  }                                                                                                \
  static void our_##name(void *block, size_t second, size_t third) {                               \
    if (__builtin_expect(is_cold_block(block), 0))                                                 \
      heap->release(block);                                                                        \
    else                                                                                           \
      __atomic_load_n(&next_##name, __ATOMIC_RELAXED)(block, second, third);                       \
  }                                                                                                \
  PUBLIC any_delete public_##name __asm__(symbol) __attribute__((alias("our_" #name)));            \
  static void derived_##name(void *block, size_t second, size_t third) {                           \
    (void)second, (void)third;                                                                     \
    public_##base(block, alignment, 0);                                                            \
  }
DELETE_FORMS(DEFINE_DELETE)

// The next definition of `symbol`, or NULL if that is in the module which defines `mark`.
static void *next_without(const char *symbol, const char *mark) {
  void *next = dlsym(RTLD_NEXT, symbol), *marked = dlsym(RTLD_NEXT, mark);
  Dl_info its, marks;
  return next && marked && dladdr(next, &its) && dladdr(marked, &marks) &&
                 its.dli_fbase == marks.dli_fbase
             ? NULL
             : next;
}

// Whether the whole process uses our definition. A plugin's own scope is not enough, since a C++
// library that was loaded earlier has already bound its calls. In a static program, dlsym() finds
// nothing.
static bool owns(void *program, const char *symbol, any_delete *linked, any_delete *ours) {
  any_delete *volatile found = linked, *global = (any_delete *)dlsym(program, symbol);
  return found == ours && (global == ours || !dlsym(program, "malloc"));
}

// Chooses where each operator delete sends other blocks, and returns whether all forms are ours.
// The C++ library's forms only call each other and finally free(), so they are bypassed.
static bool route_deletes(void) {
  void *program = dlopen(NULL, RTLD_LAZY);
  bool owns_all = program;
#define CHECK(name, symbol, base, alignment)                                                       \
  owns_all &= owns(program, symbol, public_##name, our_##name);
  DELETE_FORMS(CHECK)
  any_delete *const to_free = (any_delete *)(void (*)(void))free;
  bool ends_in_free = owns_all;
#define ROUTE(name, symbol, base, alignment)                                                       \
  any_delete *found_##name = (any_delete *)next_without(symbol, "_ZSt15get_new_handlerv");         \
  ends_in_free &= !found_##name;                                                                   \
  __atomic_store_n(&next_##name,                                                                   \
                   found_##name                                                                    \
                       ?: ends_in_free || our_##name == our_##base ? to_free                       \
                                                                   : derived_##name,               \
                   __ATOMIC_RELAXED);
  DELETE_FORMS(ROUTE)
  return owns_all;
}

static void decide(void) {
  const char *setting = getenv("MEMPROF_HINTS") ?: "";
  const bool owns_deletes = route_deletes();
#define FIND(symbol, ...)                                                                          \
  next##symbol = (any_new *)next_without(MP_HINTED_SYMBOL(symbol), "__memprof_hints");
  MP_NEW_FORMS(FIND)
  advises = !strcasecmp(setting, "reclaim");
  const bool is_off = !strcasecmp(setting, "off");
  if (*setting && !advises && !is_off && strcasecmp(setting, "on") != 0) {
    static const char warning[] = "memprof: MEMPROF_HINTS is not on, off or reclaim; taken as on\n";
    (void)!write(STDERR_FILENO, warning, sizeof warning - 1);
  }
  if (owns_deletes && !next_Znwm && !is_off && __memprof_cold_place())
    heap = __memprof_jemalloc_heap.start() ? &__memprof_jemalloc_heap
           : __memprof_span_heap.start()   ? &__memprof_span_heap
                                           : NULL;
  dlerror(); // Clears our error, so that the program does not see it.
  __atomic_store_n(&noticed_below,
                   heap        ? LEAST_WARM_HINT
                   : next_Znwm ? HINT_COUNT
                               : 0,
                   __ATOMIC_RELEASE);
}

// Early, so that the program's own fork handlers, which may allocate, run outside the heap's.
__attribute__((constructor(101))) static void decide_once(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, decide);
}
