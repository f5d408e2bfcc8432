#include "recorder/scopes.h"

#include "base/bytes.h"
#include "recorder/nesting.h"
#include "recorder/scope_blocks.h"

// The high bits of a serial number are the number of its nesting, which is 0 for the process's. The
// low bits last for 40 days of ten million scopes a second.
enum { WORD = sizeof(uint64_t), SERIAL_BITS = 45 };

static struct mp_lock_free_stack idle_nestings;
static uint64_t nestings_made, node_count;

static uint64_t hash_of_words(const uint64_t *words, size_t count) {
  uint64_t hash = (uintptr_t)&node_count; // A seed that differs between runs: names are untrusted.
  for (size_t index = 0; index < count; index++)
    hash = mp_hash_word(hash, words[index]);
  return hash;
}

// Ends a name that is too long with ~ and a hash of the whole text, so that it stays distinct.
MP_COLD static void abbreviate(struct mp_scope_name *name, const char *text) {
  enum { DIGITS = 16 };
  uint64_t hash = 0;
  for (; *text; text++)
    hash = mp_hash_word(hash, (uint8_t)*text);
  char *end = (char *)name->words + sizeof name->words;
  *--end = '\0';
  for (size_t digit = 0; digit < DIGITS; digit++, hash >>= 4)
    *--end = "0123456789abcdef"[hash % 16];
  *--end = '~';
}

// Reads no byte past the terminator. The processors that we support are little-endian.
static void read_name(struct mp_scope_name *name, const char *text) {
  size_t count = 0;
  for (bool goes_on = true; goes_on;) {
    uint64_t word = 0;
#pragma GCC unroll 8
    for (size_t index = 0; index < WORD; index++) {
      const uint64_t byte = (uint8_t)text[count * WORD + index];
      if (!(goes_on = byte))
        break;
      word |= byte << 8 * index;
    }
    name->words[count++] = word;
    if (MP_UNLIKELY(goes_on && count == MP_COUNT(name->words))) {
      abbreviate(name, text);
      break;
    }
  }
  name->word_count = count;
  name->hash = hash_of_words(name->words, count);
}

static bool has_words(const struct mp_scope_name *name, const uint64_t *words, size_t count) {
  uint64_t difference = name->word_count ^ count;
  for (size_t index = 0; !difference && index < count; index++)
    difference = name->words[index] ^ words[index];
  return !difference;
}

static struct mp_scope_node *node_at(const struct mp_ledger *ledger, mp_ref ref) {
  return mp_ledger_at(&ledger->view, ref);
}

// Returns the link in the trie that has the node for `name` inside the innermost scope, or would.
static mp_ref *link_for(struct mp_nesting *nesting, const struct mp_ledger *ledger,
                        const struct mp_scope_name *name, mp_ref parent) {
  const uint64_t hash = mp_hash_word(name->hash, parent) * MP_HASH_MULTIPLIER;
  mp_ref *link = &nesting->roots[hash >> (64 - MP_NESTING_ROOT_BITS)];
  for (uint64_t turns = hash << MP_NESTING_ROOT_BITS; *link; turns <<= 1) {
    struct mp_scope_node *node = node_at(ledger, *link);
    if (node->hash == name->hash && node->parent == parent &&
        has_words(name, (const uint64_t *)(node + 1), node->name_words))
      break;
    link = &node->branching.children[turns >> 63];
  }
  return link;
}

// Adds a node to the ledger. Returns 0 when out of memory.
MP_NOINLINE static mp_ref make_node(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer,
                                    const struct mp_scope_name *name, mp_ref parent) {
  struct mp_scope_list *list = &ledger->view.header->scopes;
  const size_t name_size = name->word_count * WORD;
  const mp_ref ref = mp_ledger_take(ledger, buffer, sizeof(struct mp_scope_node) + name_size, WORD);
  if (!ref)
    return 0;
  struct mp_scope_node *node = node_at(ledger, ref);
  node->hash = name->hash;
  node->parent = parent;
  node->name_words = (uint16_t)name->word_count;
  node->depth = parent ? node_at(ledger, parent)->depth + 1 : 1;
  mp_move(node + 1, name->words, name_size);
  MP_FETCH_ADD(node_count, 1);
  MP_FETCH_ADD(list->records_size, sizeof(struct memprof_scope_record) + name_size);
  MP_FETCH_ADD(ledger->workspace, sizeof(struct memprof_scope_record) + name_size);
  mp_ledger_push(&list->newest, &node->older, ref);
  return ref;
}

// Makes the node's use with this serial number the innermost open scope.
static void open_node(struct mp_nesting *nesting, struct mp_scope_node *node, mp_ref ref,
                      uint64_t serial) {
  nesting->open[nesting->depth].node = ref;
  nesting->open[nesting->depth].serial = serial;
  node->live = 0;
  MP_STORE(node->serial, serial);
  MP_STORE(node->is_open, true);
  MP_RELEASE(nesting->depth, nesting->depth + 1);
  MP_RELEASE(nesting->innermost, ref);
}

// Ends the open scopes until `depth` are left.
static void close_down_to(struct mp_nesting *nesting, const struct mp_ledger *ledger,
                          size_t depth) {
  MP_RELEASE(nesting->innermost, depth ? nesting->open[depth - 1].node : 0);
  while (nesting->depth > depth) {
    MP_RELEASE(nesting->depth, nesting->depth - 1);
    MP_STORE(node_at(ledger, nesting->open[nesting->depth].node)->is_open, false);
  }
}

// Handles a begin whose name is open already. Recursion leaves the end to the outermost call, and
// another thread keeps the scope open until it has ended it too.
static uint64_t join(struct mp_open_scope *scope, const struct mp_ledger *ledger) {
  node_at(ledger, scope->node)->count++;
  if (scope->beginner == (uintptr_t)&mp_thread_scopes)
    return 0;
  scope->holders++;
  return scope->serial;
}

// Begins a scope while holding the nesting's lock. Past the limit of nodes, it replaces the name.
static uint64_t begin_locked(struct mp_nesting *nesting, struct mp_entry_maker *maker,
                             struct mp_scope_name *name, uint64_t node_limit) {
  struct mp_ledger *ledger = maker->ledger;
  for (size_t level = 0; level < nesting->depth; level++) {
    struct mp_open_scope *scope = &nesting->open[level];
    if (scope->name.hash == name->hash &&
        has_words(name, scope->name.words, scope->name.word_count))
      return join(scope, ledger);
  }
  mp_ref *link = link_for(nesting, ledger, name, nesting->innermost);
  if (MP_UNLIKELY(!*link && MP_LOAD(node_count) >= node_limit)) {
    mp_scopes_set_flags(ledger, MEMPROF_RUN_SCOPES_INEXACT);
    read_name(name, MEMPROF_OTHER_SCOPES);
    return begin_locked(nesting, maker, name, UINT64_MAX);
  }
  if (MP_UNLIKELY(
          nesting->depth == MP_SCOPE_DEPTH_LIMIT ||
          (!*link && !(*link = make_node(ledger, &maker->buffer, name, nesting->innermost))))) {
    mp_scopes_set_flags(ledger, MEMPROF_RUN_SCOPES_INEXACT);
    return 0;
  }
  struct mp_open_scope *scope = &nesting->open[nesting->depth];
  scope->holders = 1;
  scope->beginner = (uintptr_t)&mp_thread_scopes;
  mp_move(&scope->name, name, offsetof(struct mp_scope_name, words) + name->word_count * WORD);
  node_at(ledger, *link)->count++;
  open_node(nesting, node_at(ledger, *link), *link, ++nesting->last_serial);
  return nesting->last_serial;
}

// Returns the calling thread's nesting, taking one if it has none. NULL when out of memory.
static struct mp_nesting *own_nesting(struct mp_thread *self) {
  if (MP_LIKELY(mp_thread_scopes.nesting))
    return mp_thread_scopes.nesting;
  struct mp_nesting *nesting = (struct mp_nesting *)mp_lock_free_pop(&idle_nestings);
  if (!nesting && (nesting = mp_arena_take(&self->arena, sizeof *nesting, MP_CACHE_LINE)))
    nesting->last_serial = (MP_FETCH_ADD(nestings_made, 1) + 1) << SERIAL_BITS;
  // A signal handler may have begun a scope meanwhile. It has ended it, or else forgotten to.
  return mp_thread_scopes.nesting = nesting;
}

static void note_use(void) {
  if (MP_UNLIKELY(!MP_LOAD(mp_scopes_are_used)))
    MP_STORE(mp_scopes_are_used, true);
}

uint64_t mp_scope_begin(enum mp_scope_kind kind, const char *text) {
  struct mp_scope_name name;
  read_name(&name, text && *text ? text : MEMPROF_UNNAMED_SCOPE);
  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  if (!self)
    return 0;
  note_use();
  struct mp_nesting *nesting = kind == MP_SCOPE_OF_THREAD ? own_nesting(self) : &mp_process_nesting;
  uint64_t token = 0;
  if (nesting && mp_nesting_lock(nesting, self->maker.ledger)) {
    token = begin_locked(nesting, &self->maker, &name, MP_SCOPE_NODE_LIMIT);
    mp_nesting_unlock(nesting);
  } else {
    mp_scopes_set_flags(self->maker.ledger, MEMPROF_RUN_SCOPES_INEXACT);
  }
  mp_thread_leave(self);
  return token;
}

// Ends a use, and the scopes inside it. Returns false if it is not open in this nesting.
static bool end_locked(struct mp_nesting *nesting, const struct mp_ledger *ledger, uint64_t token) {
  for (size_t level = nesting->depth; level--;) {
    struct mp_open_scope *scope = &nesting->open[level];
    if (scope->serial != token)
      continue;
    if (scope->beginner == (uintptr_t)&mp_thread_scopes)
      scope->beginner = 0; // If this thread begins it again, that is no recursion.
    if (!--scope->holders)
      close_down_to(nesting, ledger, level);
    return true;
  }
  return false;
}

// A token that is not open was ended twice, on another thread, or early by the end of an outer
// scope.
void mp_scope_end(uint64_t token) {
  struct mp_thread *self = token ? mp_thread_enter(MP_TO_ALLOCATE) : NULL;
  if (!self)
    return;
  struct mp_ledger *ledger = self->maker.ledger;
  struct mp_nesting *nesting =
      token >> SERIAL_BITS ? mp_thread_scopes.nesting : &mp_process_nesting;
  bool is_ended = false;
  if (nesting && mp_nesting_lock(nesting, ledger)) {
    is_ended = end_locked(nesting, ledger, token);
    mp_nesting_unlock(nesting);
  }
  if (MP_UNLIKELY(!is_ended))
    mp_scopes_set_flags(ledger, MEMPROF_RUN_SCOPES_INEXACT);
  // In a late destructor of a thread's key, nothing else would give the nesting back.
  if (MP_UNLIKELY(mp_thread_has_ended()) && nesting && nesting == mp_thread_scopes.nesting &&
      !nesting->depth)
    mp_scopes_end_thread(ledger);
  mp_thread_leave(self);
}

void mp_scopes_pause(enum mp_scope_kind kind, bool pauses) {
  uint32_t *count = kind == MP_SCOPE_OF_THREAD ? &mp_thread_scopes.pauses : &mp_process_pauses;
  note_use();
  for (uint32_t known = MP_LOAD(*count);
       (pauses ? known < UINT32_MAX : known > 0) &&
       !MP_COMPARE_EXCHANGE(*count, known, pauses ? known + 1 : known - 1);) {
  }
}

void mp_scopes_end_thread(struct mp_ledger *ledger) {
  struct mp_nesting *nesting = mp_thread_scopes.nesting;
  if (!nesting || !ledger || !mp_nesting_lock(nesting, ledger))
    return;
  mp_thread_scopes.nesting = NULL;
  close_down_to(nesting, ledger, 0);
  mp_nesting_unlock(nesting);
  mp_lock_free_push(&idle_nestings, &nesting->idle_link);
}

// The serial numbers stay, so that the child can end its parent's scopes. The old table of serials
// stays mapped, since the fork may have interrupted an operation on it.
static void reopen(struct mp_nesting *nesting, struct mp_ledger *ledger,
                   struct mp_ledger_buffer *buffer) {
  const size_t depth = MP_ACQUIRE(nesting->depth);
  nesting->is_locked = nesting->innermost = nesting->depth = 0;
  nesting->serials = (struct mp_serial_table){NULL, 0, 0};
  mp_fill(nesting->roots, 0, sizeof nesting->roots);
  for (size_t level = 0; ledger && level < depth; level++) {
    const struct mp_open_scope *scope = &nesting->open[level];
    mp_ref *link = link_for(nesting, ledger, &scope->name, nesting->innermost);
    if (!(*link = make_node(ledger, buffer, &scope->name, nesting->innermost))) {
      mp_scopes_set_flags(ledger, MEMPROF_RUN_SCOPES_INEXACT);
      return;
    }
    open_node(nesting, node_at(ledger, *link), *link, scope->serial);
  }
}

// The nestings of other threads, and the idle ones, name nodes of the parent's ledger. They are
// never used again.
void mp_scopes_after_fork(struct mp_ledger *ledger) {
  if (!mp_scopes_are_used)
    return;
  struct mp_ledger_buffer buffer = {0, 0};
  idle_nestings = (struct mp_lock_free_stack){0};
  node_count = 0;
  reopen(&mp_process_nesting, ledger, &buffer);
  if (mp_thread_scopes.nesting)
    reopen(mp_thread_scopes.nesting, ledger, &buffer);
  if (ledger && mp_thread_scopes.holds_lock)
    mp_scopes_set_flags(ledger, MEMPROF_RUN_SCOPES_INEXACT | MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN);
}
