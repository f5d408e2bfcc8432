// A per-thread hash table of frame rules (frame_rule.h) by code address. Misses go to a map that
// all threads share, so each rule is decoded from .eh_frame only once.
//
// Invariant: the table is at most a quarter full. Clear it when a module is unloaded. If generated
//            code has been seen, also clear it when a module is loaded, since the module may have
//            taken that code's addresses.
// Threads:   for use by one thread at a time.
#pragma once

#include "base/arena.h"
#include "unwind/frame_rule.h"

#include <memprof/extension_format.h>

struct mp_cached_rule {
  uint64_t frame; // The return address minus 1, plus its module's tag. 0 in an empty slot.
  struct mp_frame_rule rule;
};

enum { MP_FIRST_RULES = 128 };

struct mp_rule_cache {
  struct mp_cached_rule *rules;
  size_t mask;
  size_t count;
  struct mp_arena *arena;
  struct mp_cached_rule uncached;
  struct mp_cached_rule first_rules[MP_FIRST_RULES];
};

// The return address that makecontext() gives a fiber's first function.
MP_SHARED uintptr_t mp_fiber_exit;

// Call once, before any other function here.
void mp_rule_caches_start(void);

// `cache` starts as zeros. New modules are registered in `arena`.
void mp_rule_cache_init(struct mp_rule_cache *cache, struct mp_arena *arena);
void mp_rule_cache_clear(struct mp_rule_cache *cache);

// Whether any walk has met code outside all modules, such as a JIT's.
bool mp_generated_code_was_seen(void);

struct mp_cached_rule *mp_rule_cache_find_slow(struct mp_rule_cache *cache, uintptr_t address);

MP_INLINE size_t mp_rule_cache_home(size_t mask, uintptr_t address) {
  return address * MP_HASH_MULTIPLIER >> 40 & mask;
}

// `address` is not zero. The result is valid until the next call.
MP_INLINE struct mp_cached_rule *mp_rule_cache_find(struct mp_rule_cache *cache,
                                                    uintptr_t address) {
  struct mp_cached_rule *cached = &cache->rules[mp_rule_cache_home(cache->mask, address)];
  return MP_LIKELY(cached->frame == address) ? cached : mp_rule_cache_find_slow(cache, address);
}
