#include "unwind/rule_cache.h"

#include "common/bytes.h"
#include "common/mapping.h"
#include "common/modules.h"

#include <ucontext.h>

enum { READABLE_RANGES = 16, PLACES_PER_RULE = 4 };

static uintptr_t fiber_exit;

// A fiber's first function returns to the very start of a function in libc, so the rule for the
// address before it belongs to something else. Making a context shows where that is.
void mp_rule_caches_start(void) {
  uintptr_t stack[32];
  ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
  makecontext(&context, mp_rule_caches_start, 0);
  fiber_exit = *(const uintptr_t *)context.uc_mcontext.gregs[REG_RSP];
}

void mp_rule_cache_init(struct mp_rule_cache *cache, struct mp_arena *arena) {
  cache->rules = cache->first_rules;
  cache->mask = MP_FIRST_RULES - 1;
  cache->arena = arena;
}

static size_t table_size(const struct mp_rule_cache *cache) {
  return (cache->mask + 1) * sizeof *cache->rules;
}

void mp_rule_cache_clear(struct mp_rule_cache *cache) {
  mp_fill(cache->rules, 0, table_size(cache));
  cache->count = 0;
}

static uintptr_t untagged(uint64_t frame) {
  return frame & (((uint64_t)1 << MEMPROF_MODULE_TAG_SHIFT) - 1);
}

static struct mp_frame_rule decode_in(const struct mp_module *module, uintptr_t address) {
  struct mp_range readable[READABLE_RANGES];
  struct mp_unwind_tables tables = {.readable = readable};
  for (size_t index = 0; index < module->header_count; index++) {
    const Elf64_Phdr *header = &module->headers[index];
    struct mp_range range = {module->bias + header->p_vaddr, header->p_memsz};
    if (header->p_type == PT_GNU_EH_FRAME)
      tables.index = range.start;
    if (header->p_type == PT_LOAD && header->p_flags & PF_R &&
        tables.readable_count < READABLE_RANGES)
      readable[tables.readable_count++] = range;
  }
  return mp_eh_frame_rule(&tables, address);
}

static struct mp_cached_rule decode(uintptr_t address, struct mp_arena *arena) {
  const struct mp_module *module = mp_module_at(address, arena);
  if (!module)
    return (struct mp_cached_rule){address, {.kind = MP_FRAME_UNKNOWN}};
  struct mp_frame_rule rule = decode_in(module, address);
  // The loader's entry code, which runs the libraries' constructors, has no unwind entry.
  if ((rule.kind == MP_FRAME_UNKNOWN && mp_range_holds(mp_loader_extent, address)) ||
      address + 1 == fiber_exit)
    rule.kind = MP_FRAME_OUTERMOST;
  rule.unrecorded = mp_is_unrecorded_code(address);
  return (struct mp_cached_rule){address + module->tag, rule};
}

// The place that holds `address`, or the empty one where it belongs.
static struct mp_cached_rule *place_of(const struct mp_rule_cache *cache, uintptr_t address) {
  size_t index = mp_rule_cache_home(cache, address);
  while (cache->rules[index].frame && untagged(cache->rules[index].frame) != address)
    index = (index + 1) & cache->mask;
  return &cache->rules[index];
}

static void make_room(struct mp_rule_cache *cache) {
  struct mp_cached_rule *old = cache->rules;
  size_t old_size = table_size(cache);
  struct mp_cached_rule *grown = mp_map(4 * old_size, "memprof unwind rules", 0);
  if (!grown) {
    mp_rule_cache_clear(cache);
    return;
  }
  cache->rules = grown;
  cache->mask = 4 * cache->mask + 3;
  for (size_t index = 0; index < old_size / sizeof *old; index++)
    if (old[index].frame)
      *place_of(cache, untagged(old[index].frame)) = old[index];
  if (old != cache->first_rules)
    mp_unmap(old, old_size);
}

const struct mp_cached_rule *mp_rule_cache_find_slow(struct mp_rule_cache *cache,
                                                     uintptr_t address) {
  if (address != untagged(address)) { // Junk, from a wrong table.
    cache->uncached = (struct mp_cached_rule){untagged(address), {.kind = MP_FRAME_UNKNOWN}};
    return &cache->uncached;
  }
  struct mp_cached_rule *place = place_of(cache, address);
  if (place->frame)
    return place;
  if (cache->count * PLACES_PER_RULE > cache->mask) {
    make_room(cache);
    place = place_of(cache, address);
  }
  cache->count++;
  *place = decode(address, cache->arena);
  return place;
}
