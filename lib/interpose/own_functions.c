#include "interpose/own_functions.h"

#include "common/next_symbol.h"
#include "common/rebinding.h"

enum {
#define OWN(name, ...) INDEX_##name,
#include "common/allocator_functions.def"
  FUNCTION_COUNT
};

static struct mp_rebinding rebindings[FUNCTION_COUNT];

#define OWN(name, action, block, size, alignment, traits)                                          \
  MP_UNRECORDED static size_t own_##name(size_t a, size_t b, size_t c, size_t d, size_t e,         \
                                         size_t f) {                                               \
    const struct mp_own_call call = {(mp_own_function *)rebindings[INDEX_##name].original,         \
                                     {a, b, c, d, e, f},                                           \
                                     action,                                                       \
                                     (void *)(block),                                              \
                                     size,                                                         \
                                     alignment,                                                    \
                                     traits};                                                      \
    return mp_own_call_serve(&call, MP_CALLER());                                                  \
  }
#include "common/allocator_functions.def"

bool mp_own_functions_start(void) {
  if (rebindings->name ||
      (!mp_next_symbol("mallocx") && !mp_next_symbol("tc_malloc") && !mp_next_symbol("mi_malloc")))
    return rebindings->name;
#define OWN(name, ...)                                                                             \
  rebindings[INDEX_##name] = (struct mp_rebinding){#name, own_##name, NULL, NULL};
#include "common/allocator_functions.def"
  mp_rebind(rebindings, FUNCTION_COUNT);
  return true;
}
