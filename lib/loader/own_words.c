// mp_own_words(). It is apart from the code that reads any source of words, because the scan
// program links that code, and has no mp_is_readable().

#include "loader/unjoined_threads.h"

#include "os/mapping.h"

static bool read_own_word(void *unused, uintptr_t address, uintptr_t *word) {
  (void)unused;
  if (address % sizeof *word || !mp_is_readable(address))
    return false;
  *word = MP_LOAD(*(const uintptr_t *)address);
  return true;
}

struct mp_word_source mp_own_words(void) { return (struct mp_word_source){read_own_word, NULL}; }
