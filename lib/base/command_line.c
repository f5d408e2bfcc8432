#include "base/command_line.h"

#include "base/bytes.h"

// The mask has a fixed length, so that it hides the secret's length too.
#define MASK "***"

enum { NAME_LIMIT = 128 }; // Only the end of a longer name is examined, to keep the work linear.

struct copy {
  char *to;
  size_t size, capacity;
  const char *at, *end; // The unread part of the argument.
  char quote;           // The quote character that is open at `at`, or 0.
};

static bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
static bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
static bool is_letter(char letter) { return is_upper(letter) || is_lower(letter); }
static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
static bool is_space(char letter) { return mp_is_one_of(letter, " \t\r\n"); }

static bool is_in_name(char letter) {
  return is_letter(letter) || is_digit(letter) || mp_is_one_of(letter, "_.-");
}

// `words` is a list of lower-case words, each followed by a space. Returns the length of the first
// word that is a suffix of `letters`, or 0.
static size_t ending_among(const char *letters, size_t length, const char *words) {
  for (const char *end; *words; words = end + 1) {
    end = mp_text_find(words, ' ');
    const size_t size = (size_t)(end - words);
    size_t same = 0;
    while (size <= length && same < size && (letters[length - size + same] | ' ') == words[same])
      same++;
    if (same == size)
      return size;
  }
  return 0;
}

// Splits the name into words at non-letters and camelCase boundaries. A name such as no-password or
// key-file mentions a secret, but its value is not one.
static bool is_secret_name(const char *name, const char *end) {
  bool is_secret = false, is_first = true, describes_secret = false;
  for (const char *word = end - name > NAME_LIMIT ? end - NAME_LIMIT : name; word < end;) {
    size_t length = 0;
    while (word + length < end && is_letter(word[length]) &&
           !(length && is_lower(word[length - 1]) && is_upper(word[length])))
      length++;
    if (length) {
      if (is_first && ending_among(word, length, "no ") == length)
        return false;
      is_first = false;
      is_secret |= ending_among(word, length,
                                "password passwords passwd passphrase pass pwd pw secret secrets "
                                "token key keys credential credentials auth authorization "
                                "bearer cookie ") &&
                   !ending_among(word, length, "bypass compass monkey hotkey ");
      describes_secret =
          ending_among(word, length, "file path dir stdin fd size length type ") == length;
    }
    word += length ?: 1;
  }
  return is_secret && !describes_secret;
}

static void put(struct copy *copy, const char *bytes, size_t size) {
  size = mp_min(size, copy->capacity - copy->size);
  mp_move(copy->to + copy->size, bytes, size);
  copy->size += size;
}

static void follow_quotes(struct copy *copy, char letter) {
  if (letter == copy->quote)
    copy->quote = 0;
  else if (!copy->quote && mp_is_one_of(letter, "'\""))
    copy->quote = letter;
}

static void keep_until(struct copy *copy, const char *end) {
  put(copy, copy->at, (size_t)(end - copy->at));
  while (copy->at < end)
    follow_quotes(copy, *copy->at++);
}

static void mask_until(struct copy *copy, const char *end) {
  if (copy->at < end)
    put(copy, MASK, sizeof MASK - 1);
  copy->at = end;
}

// Masks up to the end of the word, following a shell's rules for quotes and backslashes.
static void mask_word(struct copy *copy) {
  const char *end = copy->at;
  for (; end < copy->end && (copy->quote || !is_space(*end)); end++)
    if (*end == '\\' && copy->quote != '\'' && end + 1 < copy->end)
      end++;
    else
      follow_quotes(copy, *end);
  mask_until(copy, end);
}

static const char *skip(const char *at, const char *end, const char *set) {
  while (at < end && mp_is_one_of(*at, set))
    at++;
  return at;
}

static bool begins_with(const char *at, const char *end, const char *prefix) {
  const size_t length = mp_text_length(prefix);
  return (size_t)(end - at) >= length && mp_bytes_equal(at, prefix, length);
}

// Masks the value after a secret's name. `is_whole` says that the value is the whole rest of the
// argument, spaces included.
static void mask_value(struct copy *copy, bool is_option, bool is_whole) {
  const char *sign = skip(copy->at, copy->end, "'\"\\"), *next = skip(sign, copy->end, " \t\r\n");
  const bool is_field = begins_with(sign, copy->end, ":") && // In a header, or in JSON.
                        (sign > copy->at || !begins_with(sign, copy->end, "://"));
  if (is_field || begins_with(next, copy->end, "=")) {
    keep_until(copy, is_field || next > sign ? skip(next + 1, copy->end, " ") : next + 1);
    if (is_whole)
      mask_until(copy, copy->end);
    else
      mask_word(copy);
  } else if (is_option && next > sign && !begins_with(next, copy->end, "--")) {
    keep_until(copy, skip(next, copy->end, " \t\r\n\\"));
    mask_word(copy);
  }
}

// Returns the word's last @, since a password may contain one too, or NULL if it has none.
static const char *find_last_at_sign(const char *at, const char *end, const char **word_end) {
  const char *found = NULL;
  for (; at < end && !is_space(*at); at++)
    found = *at == '@' && !begins_with(at, end, "@sha256:") ? at : found;
  *word_end = at;
  return found;
}

// A colon that is followed by a path, or by a port and a path, does not begin a password.
static bool may_precede_password(const char *colon, const char *end) {
  return !begins_with(skip(colon + 1, end, "0123456789"), end, "/");
}

// In https://NAME@host, a name without a password is a token.
static bool precedes_token_in_url(const char *name, const char *after, const char *at_sign) {
  if (!at_sign || at_sign < after || !begins_with(after, at_sign, "://") ||
      !ending_among(name, (size_t)(after - name), "http https "))
    return false;
  const char *at = after + sizeof "://" - 1;
  while (at < at_sign && !mp_is_one_of(*at, ":/"))
    at++;
  return at == at_sign;
}

// Returns true if the argument is the name of an option whose value is a secret.
static bool copy_argument(struct copy *copy, bool has_several_words) {
  const char *const start = copy->at, *at_sign = NULL, *word_end = start;
  copy->quote = 0;
  while (copy->at < copy->end && copy->size < copy->capacity) {
    const char *name = copy->at, *after = name;
    if (name >= word_end)
      at_sign = find_last_at_sign(name, copy->end, &word_end);
    while (after < copy->end && is_in_name(*after))
      after++;
    keep_until(copy, after > name ? after : name + 1);
    if (*name == ':' && at_sign && at_sign > name && may_precede_password(name, copy->end)) {
      mask_until(copy, at_sign);
    } else if (precedes_token_in_url(name, after, at_sign)) {
      keep_until(copy, after + sizeof "://" - 1);
      mask_until(copy, at_sign);
    } else if (is_secret_name(name, after)) {
      if (name == start && after == copy->end)
        return *name == '-';
      mask_value(copy, *name == '-', name == start && !has_several_words);
    }
  }
  return false;
}

static bool is_shell_option(const char *argument, const char *end) {
  return end - argument >= 2 && argument[0] == '-' && argument[1] != '-' && end[-1] == 'c';
}

size_t mp_mask_arguments(char *to, size_t capacity, const char *from, size_t size) {
  struct copy copy = {.to = to, .capacity = capacity - 1};
  bool is_value = false, is_script = false, follows_empty = false;
  for (const char *argument = from, *end; argument < from + size && copy.size < copy.capacity;
       argument = end + 1) {
    for (end = argument; end < from + size && *end;)
      end++;
    if (follows_empty && end == argument)
      continue;
    if (argument > from)
      put(&copy, "", 1);
    copy.at = argument;
    copy.end = end;
    if (is_value && !begins_with(argument, end, "--"))
      mask_until(&copy, end);
    is_value = copy_argument(&copy, is_script);
    is_script = is_shell_option(argument, end);
    follows_empty = end == argument;
  }
  to[copy.size] = '\0';
  return copy.size + 1;
}

void mp_mask_title(char *to, size_t capacity, const char *from, size_t size) {
  struct copy copy = {.to = to, .capacity = capacity - 1, .at = from, .end = from + size};
  copy_argument(&copy, true);
  mp_fill(to + copy.size, 0, capacity - copy.size);
}
