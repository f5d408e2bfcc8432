// Formats and parses sizes, counts and times for people.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Returned by value, so that several can be arguments of one printf().
struct words {
  char text[48];
};

__attribute__((format(printf, 1, 2))) struct words words_of(const char *format, ...);

struct words bytes_in_words(uint64_t bytes);                // 1.50 MiB
struct words count_in_words(uint64_t count);                // 1,234,567
struct words count_of(uint64_t count, const char *noun);    // 1 block, 2 blocks
struct words time_in_words(double milliseconds);            // 1.25 s
struct words share_in_words(uint64_t part, uint64_t whole); // 12.5%

// Reads "4096", "1.5 MiB" or "2k". For bytes, K, M, G and T, alone or with "iB", are powers of
// 1024, and with "B" powers of 1000. For counts they are powers of 1000.
bool parse_amount(const char *text, bool is_bytes, uint64_t *amount);

// -1, 0 or 1, as a sort's comparison function returns it.
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

static inline uint64_t saturating_add(uint64_t left, uint64_t right) {
  return left + right < left ? UINT64_MAX : left + right;
}

static inline void add_to(uint64_t *total, uint64_t amount) {
  *total = saturating_add(*total, amount);
}
