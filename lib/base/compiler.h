// Compiler attributes, atomic operations and small arithmetic helpers that the whole runtime uses.
//
// Terms:     attached runtime: the one that `memprof attach` loads into a running process.
#pragma once

#include "arch/arch.h"

#define MP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define MP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MP_NOINLINE __attribute__((noinline))
#define MP_COLD __attribute__((cold, noinline))

// Initial-exec, because the other models may call malloc on a thread's first access.
#define MP_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

// Declares a variable that several source files use. It is hidden, so that position-independent
// code reaches it without the GOT.
#define MP_SHARED extern __attribute__((visibility("hidden")))

// Declares a per-thread variable that the attached runtime needs too. That runtime has no
// thread-local storage, so always access the variable through MP_THIS_THREAD. It starts as zeros.
// See interpose/attached/thread_table.h.
#ifdef MP_IS_ATTACHED
#define MP_THREAD_VARIABLE __attribute__((section("memprof_thread_variables"), aligned(8)))
MP_SHARED char __start_memprof_thread_variables[]; // The linker defines it.
__attribute__((const)) char *mp_thread_variables(void);
#define MP_THIS_THREAD(variable)                                                                   \
  (*(__typeof__(variable) *)(mp_thread_variables() +                                               \
                             ((uintptr_t)(&(variable)) -                                           \
                              (uintptr_t)__start_memprof_thread_variables)))
#else
#define MP_THREAD_VARIABLE MP_THREAD_LOCAL
#define MP_THIS_THREAD(variable) (variable)
#endif

#define MP_PUBLIC __attribute__((visibility("default")))

// The unwinder leaves functions in this section out of call stacks.
#define MP_UNRECORDED __attribute__((section("memprof_unrecorded")))

// The linker defines these around that section.
MP_SHARED const char __start_memprof_unrecorded[] __attribute__((weak));
MP_SHARED const char __stop_memprof_unrecorded[] __attribute__((weak));

static inline bool mp_is_unrecorded_code(uintptr_t address) {
  return address >= (uintptr_t)__start_memprof_unrecorded &&
         address < (uintptr_t)__stop_memprof_unrecorded;
}

// Marks a function that interposes a library's. It is weak, so that the program's own definition
// wins.
#define MP_INTERPOSER MP_PUBLIC MP_UNRECORDED __attribute__((weak))

// Atomic operations. MP_LOAD and MP_STORE are relaxed, and read-modify-write operations are
// acquire-release. They are builtins on plain types, so that the unit tests can compile the headers
// as C++.
#define MP_LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define MP_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define MP_ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define MP_RELEASE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define MP_FETCH_XOR(place, bits) __atomic_fetch_xor(&(place), bits, __ATOMIC_ACQ_REL)
#define MP_FETCH_ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_ACQ_REL)
#define MP_EXCHANGE(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_ACQ_REL)
// On failure, `expected` receives the current value.
#define MP_COMPARE_EXCHANGE(place, expected, value)                                                \
  __atomic_compare_exchange_n(&(place), &(expected), value, false, __ATOMIC_ACQ_REL,               \
                              __ATOMIC_ACQUIRE)
// If a thread reads a store made after a release fence, and then passes an acquire fence, it also
// sees all stores made before the release fence.
#define MP_RELEASE_FENCE() __atomic_thread_fence(__ATOMIC_RELEASE)
#define MP_ACQUIRE_FENCE() __atomic_thread_fence(__ATOMIC_ACQUIRE)
// A compiler barrier: orders this thread's accesses as its own signal handlers see them.
#define MP_SIGNAL_FENCE() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#define MP_TEXT_OF(words) #words
#define MP_TEXT(macro) MP_TEXT_OF(macro)

#define MP_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define MP_KIB ((size_t)1 << 10)
#define MP_MIB ((size_t)1 << 20)
#define MP_SMALLEST_PAGE_SIZE (4 * MP_KIB)
#define MP_HUGE_PAGE_SIZE (2 * MP_MIB)
#define MP_CACHE_LINE 64

// 2^64 divided by the golden ratio. Multiplying by it mixes a word into the high bits (Fibonacci
// hashing).
#define MP_HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t mp_hash_word(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * MP_HASH_MULTIPLIER + 1;
  return hash ^ hash >> 32;
}

static inline uint64_t mp_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
  for (size_t offset = 0; offset < size; offset++)
    hash = mp_hash_word(hash, ((const uint8_t *)bytes)[offset]);
  return hash;
}

static inline size_t mp_min(size_t left, size_t right) { return left < right ? left : right; }
static inline size_t mp_max(size_t left, size_t right) { return left > right ? left : right; }

// Saturating subtraction: `left` - `right`, or 0 if that would be negative.
static inline size_t mp_excess(size_t left, size_t right) { return left - mp_min(left, right); }

// `step` is a power of two.
static inline uintptr_t mp_round_down(uintptr_t value, size_t step) { return value & ~(step - 1); }
static inline uintptr_t mp_round_up(uintptr_t value, size_t step) {
  return mp_round_down(value + step - 1, step);
}

static inline bool mp_is_power_of_two(size_t value) { return value && !(value & (value - 1)); }

// `value` is not zero.
static inline unsigned mp_log2(size_t value) { return 63 - (unsigned)__builtin_clzl(value); }

// A pointer's address, without the tag that some processors allow in its top bits.
MP_INLINE uintptr_t mp_address_of(const volatile void *pointer) {
  return mp_untagged((uintptr_t)pointer);
}

struct mp_range {
  uintptr_t start;
  size_t size;
};

static inline uintptr_t mp_range_end(struct mp_range range) { return range.start + range.size; }

static inline bool mp_range_holds(struct mp_range range, uintptr_t address) {
  return address - range.start < range.size;
}
