#include "unwind/rule_cache.h"

#include "base/bytes.h"
#include "base/word_map.h"
#include "loader/modules.h"
#include "unwind/cache_budget.h"
#include "unwind/calls.h"

#include <ucontext.h>

enum { SLOTS_PER_RULE = 4 };

uintptr_t mp_fiber_exit;
static bool has_seen_generated_code;
// By frame. The frame's tag keeps an entry valid after an unload.
static struct mp_word_map decoded;

union packed_rule {
  struct mp_frame_rule rule;
  uint64_t word;
};
_Static_assert(sizeof(union packed_rule) == sizeof(uint64_t), "a rule is a word");

bool mp_generated_code_was_seen(void) { return MP_LOAD(has_seen_generated_code); }

// A fiber's first function returns to the first instruction of a libc function, so the rule for the
// preceding address belongs to other code. We make a dummy context to learn that return address.
void mp_rule_caches_start(void) {
  static uintptr_t stack[32]; // Static, or the address left on our stack would look like a fiber's.
  static ucontext_t context;
  context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&context, mp_rule_caches_start, 0);
  mp_fiber_exit = mp_context_exit(&context);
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

static struct mp_frame_rule decode(const struct mp_module *module, uintptr_t address) {
  struct mp_frame_row row;
  struct mp_frame_rule rule = mp_frame_rule_of(mp_module_row(module, address, &row), &row);
  // The loader's entry code, which runs the libraries' constructors, has no unwind entry.
  if ((rule.kind == MP_FRAME_NO_TABLE && mp_range_holds(mp_loader_code, address)) ||
      address + 1 == mp_fiber_exit)
    rule.kind = MP_FRAME_OUTERMOST;
  rule.unrecorded = mp_is_unrecorded_code(address);
  return rule;
}

// The kernel leaves the space between a program's or the loader's segments unmapped, and may later
// place a JIT compiler's code there.
static bool is_between_segments(const struct mp_module *module, uintptr_t address) {
  for (size_t index = 0; index < module->header_count; index++) {
    const Elf64_Phdr *header = &module->headers[index];
    const uintptr_t start = module->bias + header->p_vaddr;
    if (header->p_type == PT_LOAD && address >= mp_round_down(start, MP_PAGE_SIZE) &&
        address < mp_round_up(start + header->p_memsz, MP_PAGE_SIZE))
      return false;
  }
  return module->header_count;
}

static struct mp_cached_rule look_up(uintptr_t address, struct mp_arena *arena) {
  const struct mp_module *module = mp_module_at(address, arena);
  if (!module || is_between_segments(module, address)) {
    MP_STORE(has_seen_generated_code, true);
    return (struct mp_cached_rule){address + MP_GENERATED_TAG, mp_rule_from_epilogue(address + 1)};
  }
  const uint64_t frame = address + module->tag, *known = mp_word_map_find(&decoded, frame);
  union packed_rule packed = {.word = known ? *known : 0};
  if (!known) {
    packed.rule = decode(module, address);
    mp_word_map_add(&decoded, frame, packed.word, arena);
  }
  return (struct mp_cached_rule){frame, packed.rule};
}

// The slot that holds `address`, or the empty one where it belongs.
static struct mp_cached_rule *slot_of(const struct mp_rule_cache *cache, uintptr_t address) {
  size_t index = mp_rule_cache_home(cache->mask, address);
  while (cache->rules[index].frame && mp_frame_address(cache->rules[index].frame) != address)
    index = (index + 1) & cache->mask;
  return &cache->rules[index];
}

static void make_room(struct mp_rule_cache *cache) {
  struct mp_cached_rule *old = cache->rules;
  size_t old_size = table_size(cache);
  struct mp_cached_rule *grown = mp_cache_map(4 * old_size, "memprof unwind rules");
  if (!grown) {
    mp_rule_cache_clear(cache);
    return;
  }
  cache->rules = grown;
  cache->mask = 4 * cache->mask + 3;
  for (size_t index = 0; index < old_size / sizeof *old; index++)
    if (old[index].frame)
      *slot_of(cache, mp_frame_address(old[index].frame)) = old[index];
  if (old != cache->first_rules)
    mp_cache_unmap(old, old_size);
}

struct mp_cached_rule *mp_rule_cache_find_slow(struct mp_rule_cache *cache, uintptr_t address) {
  if (address != mp_frame_address(address)) { // Junk, from a wrong table.
    cache->uncached = (struct mp_cached_rule){mp_frame_address(address) + MP_GENERATED_TAG,
                                              {.kind = MP_FRAME_MALFORMED}};
    return &cache->uncached;
  }
  struct mp_cached_rule *slot = slot_of(cache, address);
  if (slot->frame)
    return slot;
  if (cache->count * SLOTS_PER_RULE > cache->mask) {
    make_room(cache);
    slot = slot_of(cache, address);
  }
  cache->count++;
  *slot = look_up(address, cache->arena);
  return slot;
}
