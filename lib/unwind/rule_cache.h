// One thread's unwind rules by return address. Behind it, each rule is decoded once for all.
//
// Invariant: the table is at most a quarter full. It must be cleared when a module is unloaded, and
//            when one is loaded after generated code was seen, which may have been where it is.
// Ownership: one thread at a time.
#pragma once

#include "base/arena.h"
#include "unwind/frame_rule.h"

#include <memprof/extension_format.h>

struct mp_cached_rule {
  uint64_t frame; // The return address minus 1, with its module's tag. 0 in an empty place.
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

// What a fiber's first function returns to.
MP_SHARED uintptr_t mp_fiber_exit;

// Once, before any other call.
void mp_rule_caches_start(void);

// `cache` starts as zeros. New modules are registered in `arena`.
void mp_rule_cache_init(struct mp_rule_cache *cache, struct mp_arena *arena);
void mp_rule_cache_clear(struct mp_rule_cache *cache);

bool mp_generated_code_was_seen(void);

struct mp_cached_rule *mp_rule_cache_find_slow(struct mp_rule_cache *cache, uintptr_t address);

MP_INLINE size_t mp_rule_cache_home(const struct mp_rule_cache *cache, uintptr_t address) {
  return address * MP_HASH_MULTIPLIER >> 40 & cache->mask;
}

// `address` is not zero. The result is good until the next call.
MP_INLINE struct mp_cached_rule *mp_rule_cache_find(struct mp_rule_cache *cache,
                                                    uintptr_t address) {
  struct mp_cached_rule *cached = &cache->rules[mp_rule_cache_home(cache, address)];
  return MP_LIKELY(cached->frame == address) ? cached : mp_rule_cache_find_slow(cache, address);
}
