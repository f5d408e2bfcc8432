// Interposes the functions in libc_functions.def, and counts what each reads and writes.

#include "interpose/linked/libc_functions.h"

#include "base/bytes.h"
#include "interpose/linked/counting.h"
#include "interpose/linked/format_arguments.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "loader/rebinding.h"
#include "runtime/options.h"

#include <sys/socket.h>
#include <sys/uio.h>

MP_INLINE size_t string_size(const char *text) {
  return MP_NEXT_AS(size_t (*)(const char *), "strlen")(text) + 1;
}

static size_t length_within(const char *text, size_t limit) {
  return MP_NEXT_AS(size_t (*)(const char *, size_t), "strnlen")(text, limit);
}

static size_t string_size_within(const char *text, size_t limit) {
  return mp_min(length_within(text, limit) + 1, limit);
}

static size_t wide_string_size_within(const wchar_t *text, size_t limit) {
  size_t length = 0;
  while (length < limit && ((const volatile wchar_t *)text)[length])
    length++;
  return mp_min(length + 1, limit) * sizeof *text;
}

static size_t append_within(char *to, size_t kept, const char *from, size_t size) {
  size_t length = string_size(from) - 1;
  if (kept < size) {
    size_t copied = mp_min(length, size - kept - 1);
    mp_move(to + kept, from, copied);
    to[kept + copied] = '\0';
  }
  return kept + length;
}

static size_t integer_size(const char *text) {
  size_t size = 0;
  while (text[size] == ' ' || text[size] == '-' || text[size] == '+')
    size++;
  while (text[size] >= '0' && text[size] <= '9')
    size++;
  return size + 1;
}

static size_t moved(ssize_t result, size_t size) {
  return result > 0 ? mp_min((size_t)result, size) : 0;
}

#define READ MP_COUNT_READ
#define WRITE MP_COUNT_WRITE
#define WRITE_STRING(text) WRITE(text, string_size(text))
#define STRING(text) READ(text, string_size(text))
#define IF(option, ...) (mp_options.option ? (__VA_ARGS__) : (void)0)
#define LIST(...) __VA_ARGS__

// A search of `text` that stopped `extra` bytes after `hit`, or went to the end if that is NULL.
#define SCAN(text, hit, extra)                                                                     \
  READ(text, (hit) && !mp_options.strict_string_checks ? (size_t)((hit) - (text)) + (extra)        \
                                                       : string_size(text))

MP_INLINE void count_memory_comparison(const char *left, const char *right, size_t size) {
  if (!mp_options.intercept_memcmp)
    return;
  if (MP_UNLIKELY(!mp_options.strict_memcmp)) {
    size_t same = 0;
    while (same < size && ((const volatile char *)left)[same] == right[same])
      same++;
    size = mp_min(same + 1, size);
  }
  READ(left, size), READ(right, size);
}

MP_INLINE void count_string_comparison(const char *left, const char *right, size_t limit,
                                       bool ignores_case, int result) {
  if (!(mp_heap_holds(left) || mp_heap_holds(right)) || !mp_options.intercept_strcmp)
    return;
  if (!result || mp_options.strict_string_checks) {
    READ(left, string_size_within(left, limit)), READ(right, string_size_within(right, limit));
    return;
  }
  size_t same = 0;
  while (same < limit && left[same] &&
         (ignores_case ? mp_lower(left[same]) == mp_lower(right[same]) : left[same] == right[same]))
    same++;
  READ(left, mp_min(same + 1, limit)), READ(right, mp_min(same + 1, limit));
}

static void count_parts(const struct iovec *parts, size_t count, ssize_t result,
                        enum mp_direction direction) {
  for (size_t index = 0; index < count && result > 0; index++) {
    size_t size = moved(result, parts[index].iov_len);
    MP_COUNT_RANGE(parts[index].iov_base, size, direction);
    result -= (ssize_t)size;
  }
}

static void count_message(const struct msghdr *message, ssize_t result,
                          enum mp_direction direction) {
  if (result > 0)
    count_parts(message->msg_iov, message->msg_iovlen, result, direction);
}

static void count_messages(const struct mmsghdr *messages, int count, enum mp_direction direction) {
  for (int index = 0; index < count; index++)
    count_message(&messages[index].msg_hdr, messages[index].msg_len, direction);
}

static size_t counted_hash_bytes(const void *start, size_t size, size_t seed);
static struct mp_rebinding hash_bytes = {.name = "_ZSt11_Hash_bytesPKvmm",
                                         .replacement = counted_hash_bytes};

static size_t counted_hash_bytes(const void *start, size_t size, size_t seed) {
  READ(start, size);
  return ((__typeof__(&counted_hash_bytes))hash_bytes.original)(start, size, seed);
}

void mp_count_hashed_bytes(void) {
  if (hash_bytes.library)
    return;
  hash_bytes.library = mp_loaded_object_at(mp_next_symbol(hash_bytes.name)).map;
  mp_rebind(&hash_bytes, 1, NULL);
}

// The C name differs from the symbol, so that libc's headers and the compiler's built-in knowledge
// of these functions do not apply.
#define DEFINE(type, symbol, function, parameters)                                                 \
  MP_INTERPOSER type function parameters __asm__(symbol);                                          \
  type function parameters
#define NEXT(symbol, function) MP_NEXT_AS(__typeof__(&(function)), symbol)

#define BEFORE(type, name, parameters, arguments, ...)                                             \
  DEFINE(type, #name, counted_##name, parameters) {                                                \
    __VA_ARGS__;                                                                                   \
    return NEXT(#name, counted_##name) arguments;                                                  \
  }

#define AROUND(type, name, parameters, arguments, preparation, ...)                                \
  DEFINE(type, #name, counted_##name, parameters) {                                                \
    preparation;                                                                                   \
    type result = NEXT(#name, counted_##name) arguments;                                           \
    __VA_ARGS__;                                                                                   \
    return result;                                                                                 \
  }

#define AFTER(type, name, parameters, arguments, ...)                                              \
  AROUND(type, name, parameters, arguments, , __VA_ARGS__)

// For functions that older glibc lacks. Programs took them from an archive, which the linker leaves
// out once we define them, so we must implement them.
#define DONE_HERE(type, name, parameters, own_result, ...)                                         \
  DEFINE(type, #name, counted_##name, parameters) {                                                \
    type result = own_result;                                                                      \
    __VA_ARGS__;                                                                                   \
    return result;                                                                                 \
  }

// The target is called through a local alias, since a program may override its public name.
#define VARIADIC(name, target, parameters, last, arguments)                                        \
  static __typeof__(counted_##target) local_##target __attribute__((alias(#target)));              \
  DEFINE(int, #name, counted_##name, parameters) {                                                 \
    va_list rest;                                                                                  \
    va_start(rest, last);                                                                          \
    int result = local_##target arguments;                                                         \
    va_end(rest);                                                                                  \
    return result;                                                                                 \
  }

#include "interpose/linked/libc_functions.def"
