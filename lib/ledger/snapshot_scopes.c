#include "ledger/snapshot_scopes.h"

#include "base/bytes.h"
#include "ledger/scope_layout.h"

enum { WORD = sizeof(uint64_t) };

void mp_plan_scopes(const struct mp_ledger_view *view, struct mp_snapshot_plan *plan) {
  const struct mp_scope_list *list = &view->header->scopes;
  plan->scopes.newest = MP_ACQUIRE(list->newest);
  plan->scopes.records_size =
      mp_round_down(mp_min(MP_LOAD(list->records_size), plan->ledger_size), WORD);
  plan->scopes.share_count =
      mp_min(MP_LOAD(list->share_count), plan->ledger_size / sizeof(struct mp_scope_cell));
}

// Writes a record for each node, and returns their size. The room bounds a cycle in the list.
static size_t gather_records(struct mp_snapshot *snapshot, const struct mp_scope_list *plan,
                             char *records) {
  size_t used = 0;
  for (mp_ref ref = plan->newest; ref;) {
    const struct mp_scope_node *node = mp_ledger_check(snapshot->view, ref, sizeof *node);
    const size_t name_size = node ? (size_t)MP_LOAD(node->name_words) * WORD : 0;
    struct memprof_scope_record *record = (struct memprof_scope_record *)(records + used);
    if (!name_size || name_size > MP_SCOPE_NAME_SIZE ||
        !mp_ledger_check(snapshot->view, ref, sizeof *node + name_size) ||
        sizeof *record + name_size > plan->records_size - used) {
      snapshot->run.flags |= MEMPROF_RUN_DAMAGED;
      break;
    }
    *record = (struct memprof_scope_record){
        ref, MP_LOAD(node->count),
        (MP_LOAD(node->is_open) ? MEMPROF_SCOPE_WAS_OPEN : 0) |
            (MP_LOAD(node->was_paused) ? MEMPROF_SCOPE_WAS_PAUSED : 0) |
            (MP_LOAD(node->is_incomplete) ? MEMPROF_SCOPE_IS_INCOMPLETE : 0),
        name_size};
    mp_move(record + 1, node + 1, name_size);
    used += sizeof *record + name_size;
    records[used - 1] = '\0';
    ref = MP_LOAD(node->older);
  }
  return used;
}

static uint64_t positive(int64_t figure) { return figure > 0 ? (uint64_t)figure : 0; }

// Writes a share for each cell of one stack entry, and returns how many there were room for.
static size_t gather_shares(const struct mp_ledger_view *view, const struct mp_stack_entry *entry,
                            struct memprof_scope_share *shares, size_t room) {
  const mp_ref ref = MP_LOAD(entry->scoped);
  const struct mp_scoped_entry *scoped = mp_ledger_check(view, ref, sizeof *scoped);
  const size_t cells = mp_min(mp_scoped_cell_count(view, ref), room);
  for (size_t index = 0; index < cells; index++) {
    const mp_ref node_ref = MP_LOAD(scoped->cells[index].node);
    const struct mp_scope_node *node = mp_ledger_check(view, node_ref, sizeof *node);
    if (!node)
      return index;
    const struct mp_scope_amount held = mp_scope_cell_at_peak(&scoped->cells[index], node);
    shares[index] = (struct memprof_scope_share){MP_LOAD(entry->number), node_ref,
                                                 positive(held.bytes), positive(held.blocks)};
  }
  return cells;
}

void mp_gather_scopes(struct mp_snapshot *snapshot, const struct mp_snapshot_plan *plan,
                      char *workspace) {
  const struct mp_ledger_view *view = snapshot->view;
  struct mp_profile_source *source = &snapshot->source;
  struct memprof_scope_share *shares =
      (struct memprof_scope_share *)(workspace + plan->scopes.records_size);
  snapshot->run.flags |= MP_LOAD(view->header->scopes.run_flags) & MEMPROF_RUN_FLAGS_OF_SCOPES;
  source->scopes = workspace;
  source->scopes_size = gather_records(snapshot, &plan->scopes, workspace);
  source->scope_shares = shares;
  const struct mp_stack_entry *entry;
  mp_ref ref = plan->heaps[0].newest_entry;
  for (size_t left = plan->heaps[0].entry_count;
       left && source->scope_share_count < plan->scopes.share_count &&
       (entry = mp_ledger_check(view, ref, offsetof(struct mp_stack_entry, tally)));
       left--, ref = MP_LOAD(entry->older))
    source->scope_share_count +=
        gather_shares(view, entry, shares + source->scope_share_count,
                      plan->scopes.share_count - source->scope_share_count);
}
