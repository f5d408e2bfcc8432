#include "recorder/scope_blocks.h"

#include "recorder/nesting.h"
#include "recorder/recorder.h"
#include "resident/limit_schedule.h"

bool mp_scopes_are_used;
static int64_t paused_size; // Relaxed.

static struct mp_scope_node *node_at(const struct mp_ledger *ledger, mp_ref ref) {
  return mp_ledger_at(&ledger->view, ref);
}

// Notes that the open scopes lack a block, because of a pause or else of a limit.
static void mark_nodes(const struct mp_ledger *ledger, const mp_ref *innermost, bool is_paused) {
  for (size_t kind = 0; kind < MP_SCOPE_KINDS; kind++)
    for (mp_ref ref = innermost[kind]; ref; ref = node_at(ledger, ref)->parent) {
      struct mp_scope_node *node = node_at(ledger, ref);
      uint8_t *flag = is_paused ? &node->was_paused : &node->is_incomplete;
      if (MP_LOAD(*flag))
        break;
      MP_STORE(*flag, true);
    }
}

// Notes a block that a pause leaves out. RSS samples can no longer tell the heap from the rest.
static void note_paused_block(struct mp_ledger *ledger, const mp_ref *innermost) {
  uint64_t *flags = &ledger->view.header->resident.flags;
  if (!(MP_LOAD(*flags) & MEMPROF_PICTURE_UNKNOWN_HEAP))
    __atomic_fetch_or(flags, MEMPROF_PICTURE_UNKNOWN_HEAP, __ATOMIC_RELAXED);
  mp_scopes_set_flags(ledger, MEMPROF_RUN_PAUSED);
  mark_nodes(ledger, innermost, true);
}

// Makes the scoped part of a new stack entry. Returns 0 past the limit, and when out of memory.
MP_NOINLINE static mp_ref make_scoped(struct mp_entry_maker *maker, mp_ref unscoped,
                                      const mp_ref *innermost) {
  struct mp_ledger *ledger = maker->ledger;
  uint8_t depths[MP_SCOPE_KINDS];
  size_t cells = 0;
  for (size_t kind = 0; kind < MP_SCOPE_KINDS; kind++)
    cells += depths[kind] = innermost[kind] ? node_at(ledger, innermost[kind])->depth : 0;
  const size_t size = sizeof(struct mp_scoped_entry) + cells * sizeof(struct mp_scope_cell);
  const mp_ref ref = MP_LOAD(ledger->scoped_entries) < MP_SCOPED_ENTRY_LIMIT
                         ? mp_ledger_take(ledger, &maker->buffer, size, sizeof(uint64_t))
                         : 0;
  if (!ref)
    return 0;
  MP_FETCH_ADD(ledger->view.header->scopes.share_count, cells);
  MP_FETCH_ADD(ledger->workspace, cells * sizeof(struct memprof_scope_share));
  struct mp_scoped_entry *scoped = mp_ledger_at(&ledger->view, ref);
  scoped->unscoped = unscoped;
  scoped->memberships[MP_SCOPE_OF_PROCESS].nesting = &mp_process_nesting;
  scoped->memberships[MP_SCOPE_OF_THREAD].nesting = mp_thread_scopes.nesting;
  for (size_t kind = MP_SCOPE_KINDS; kind--;) {
    scoped->depths[kind] = depths[kind];
    for (mp_ref node = innermost[kind]; node && cells; node = node_at(ledger, node)->parent)
      scoped->cells[--cells].node = node;
  }
  return ref;
}

uint64_t mp_scopes_key_for(struct mp_thread *self, struct mp_caller caller, bool is_counted,
                           enum memprof_maker maker) {
  struct mp_ledger *ledger = self->maker.ledger;
  const struct mp_nesting *own = mp_thread_scopes.nesting;
  const mp_ref innermost[MP_SCOPE_KINDS] = {MP_ACQUIRE(mp_process_nesting.innermost),
                                            own ? MP_ACQUIRE(own->innermost) : 0};
  if (MP_UNLIKELY(MP_LOAD(mp_process_pauses) | mp_thread_scopes.pauses)) {
    note_paused_block(ledger, innermost);
    return MP_PAUSED_KEY;
  }
  const uint64_t nodes =
      (uint64_t)innermost[MP_SCOPE_OF_PROCESS] << 32 | innermost[MP_SCOPE_OF_THREAD];
  const uint64_t key = mp_recorder_key_for(self, caller, is_counted || nodes, maker);
  if (!nodes || key <= self->first_key)
    return key;
  const mp_ref unscoped = (mp_ref)(key - self->first_key);
  mp_ref entry = mp_scoped_entry_find(ledger, unscoped, nodes), scoped;
  if (MP_LIKELY(entry))
    return self->first_key + entry;
  const size_t buffer_end = self->maker.buffer.end;
  if ((scoped = make_scoped(&self->maker, unscoped, innermost)) &&
      (entry = mp_scoped_entry_add(&self->maker, unscoped, nodes, scoped))) {
    self->due |= self->maker.buffer.end != buffer_end ? MP_DUE_TO_NEW_STACKS : 0;
    return self->first_key + entry;
  }
  mark_nodes(ledger, innermost, false);
  return key;
}

// Changes one scope's figures by a block: by `total` in the running total, and by `share` in the
// cell. The two differ only with sampling; see sampler.h.
MP_INLINE void count_in(struct mp_scope_node *node, struct mp_scope_cell *cell, int64_t total,
                        struct mp_scope_amount share) {
  if (cell->peak_seen != node->peak) {
    cell->at_peak = mp_scope_cell_at_peak(cell, node);
    MP_RELEASE(cell->peak_seen, node->peak);
    MP_RELEASE_FENCE();
  }
  if (cell->serial != node->serial) {
    cell->live = (struct mp_scope_amount){0, 0};
    MP_STORE(cell->serial, node->serial);
  }
  cell->live.bytes += share.bytes;
  cell->live.blocks += share.blocks;
  if ((node->live += total) > node->peak) {
    MP_STORE(node->peak_serial, node->serial);
    MP_STORE(node->peak, node->live);
  }
}

// Adds a row to the nesting's table. A table is needed only for peaks, so it is given up with them
// when it cannot grow: a new one is filled at once, and could get the process killed at its limit.
MP_NOINLINE static void add_row(struct mp_thread *self, struct mp_nesting *nesting,
                                struct mp_serial_row row) {
  struct mp_ledger *ledger = self->maker.ledger;
  const struct mp_ledger_header *header = ledger->view.header;
  const size_t capacity = nesting->serials.capacity;
  if (MP_LOAD(header->scopes.run_flags) & MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN ||
      !mp_serial_table_add(&nesting->serials, row,
                           nesting->depth ? nesting->open[0].serial : UINT64_MAX,
                           mp_room_at_last_check(header))) {
    mp_scopes_set_flags(ledger, MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN);
    mp_serial_table_clear(&nesting->serials);
  }
  self->due |= nesting->serials.capacity > capacity ? MP_DUE_TO_GROWTH : 0;
}

// Remembers that the use with this serial number has allocated a block.
MP_INLINE void remember_use(struct mp_thread *self, struct mp_scope_membership *membership,
                            uint64_t mark, uint64_t serial) {
  if (!membership->live_records++)
    membership->serial = serial;
  // A block whose row is dropped counts as one of `membership->serial`, which is older still.
  if (membership->serial != serial)
    add_row(self, membership->nesting, (struct mp_serial_row){mark, serial});
}

// Returns the serial number of the use that allocated a block, and forgets it.
MP_INLINE uint64_t recall_use(struct mp_scope_membership *membership, uint64_t mark) {
  membership->live_records--;
  return mp_serial_table_take(&membership->nesting->serials, mark) ?: membership->serial;
}

enum event { ALLOCATED, FREED, REWEIGHED };

// How many more times a block with this weight counts after the event.
MP_INLINE int64_t change_by(enum event event, uint64_t weight) {
  return event == FREED ? -(int64_t)weight : (int64_t)weight - (event == REWEIGHED);
}

// Counts an event of a block in each of its scopes whose use is still open.
MP_INLINE void count_block(struct mp_thread *self, uint64_t key, uint64_t mark, uint64_t size,
                           struct mp_weights weights, enum event event) {
  struct mp_ledger *ledger = self->maker.ledger;
  if (key <= self->first_key)
    return;
  const struct mp_stack_entry *entry = mp_ledger_at(&ledger->view, (mp_ref)(key - self->first_key));
  if (!entry->scoped)
    return;
  struct mp_scoped_entry *scoped = mp_ledger_at(&ledger->view, entry->scoped);
  const struct mp_scope_amount share = {change_by(event, weights.totals) * (int64_t)size,
                                        change_by(event, weights.totals)};
  struct mp_scope_cell *cells = scoped->cells;
  for (size_t kind = 0; kind < MP_SCOPE_KINDS; cells += scoped->depths[kind++]) {
    struct mp_scope_membership *membership = &scoped->memberships[kind];
    struct mp_nesting *nesting = membership->nesting;
    const size_t depth = scoped->depths[kind];
    if (!depth)
      continue;
    if (MP_UNLIKELY(!mp_nesting_lock(nesting, ledger))) {
      mp_scopes_set_flags(ledger, MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN);
      return;
    }
    uint64_t serial;
    if (event == ALLOCATED) {
      serial = node_at(ledger, cells[depth - 1].node)->serial;
      remember_use(self, membership, mark, serial);
    } else if (event == FREED) {
      serial = recall_use(membership, mark);
    } else {
      serial = mp_serial_table_find(&nesting->serials, mark) ?: membership->serial;
    }
    for (size_t level = 0; level < depth; level++) {
      struct mp_scope_node *node = node_at(ledger, cells[level].node);
      if (node->is_open && node->serial <= serial)
        count_in(node, &cells[level], change_by(event, weights.heap_size) * (int64_t)size, share);
    }
    mp_nesting_unlock(nesting);
  }
}

void mp_scopes_add(struct mp_thread *self, uint64_t key, uint64_t mark, uint64_t size,
                   struct mp_weights weights) {
  count_block(self, key, mark, size, weights, ALLOCATED);
}

void mp_scopes_remove(struct mp_thread *self, uint64_t key, uint64_t mark, uint64_t size,
                      struct mp_weights weights) {
  count_block(self, key, mark, size, weights, FREED);
}

bool mp_scopes_has_key(const struct mp_thread *self, uint64_t key) {
  if (key <= self->first_key)
    return false;
  const struct mp_stack_entry *entry =
      mp_ledger_at(&self->maker.ledger->view, (mp_ref)(key - self->first_key));
  return entry->scoped;
}

void mp_scopes_reweigh(struct mp_thread *self, uint64_t key, uint64_t mark, uint64_t size,
                       struct mp_weights weights) {
  count_block(self, key, mark, size, weights, REWEIGHED);
}

// Threads add to the shared total only now and then, as they do for the heap's size.
void mp_scopes_count_paused(struct mp_thread *self, int64_t change) {
  self->paused_change += change;
  if (self->paused_change > -MP_LARGEST_GRANT && self->paused_change < MP_LARGEST_GRANT)
    return;
  MP_FETCH_ADD(paused_size, self->paused_change);
  self->due |= self->paused_change > 0 ? MP_DUE_TO_GROWTH : 0;
  self->paused_change = 0;
}

uint64_t mp_scopes_hidden_size(void) {
  const int64_t paused = MP_LOAD(paused_size);
  return (paused > 0 ? (uint64_t)paused : 0) + mp_serial_tables_size();
}
