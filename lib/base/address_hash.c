#include "base/address_hash.h"

#include "os/mapping.h"

// The table grows by this factor when it has more nodes than chains.
enum { GROWTH = 4 };

// Neighbouring addresses get neighbouring chains, which share cache lines.
static struct mp_address_node **chain_of(struct mp_address_hash *table, uint64_t scope,
                                         uintptr_t address) {
  if (MP_UNLIKELY(!table->chains)) {
    table->chains = table->first_chains;
    table->chain_count = MP_COUNT(table->first_chains);
  }
  const uint64_t spread =
      mp_hash_word(mp_hash_word(scope, address % 16), address / MP_SMALLEST_PAGE_SIZE);
  return &table->chains[(spread + address / 16) & (table->chain_count - 1)];
}

static struct mp_address_node **link_to(struct mp_address_hash *table, uint64_t scope,
                                        uintptr_t address) {
  struct mp_address_node **link = chain_of(table, scope, address);
  while (*link && ((*link)->address != address || (*link)->scope != scope))
    link = &(*link)->next;
  return link;
}

static void put_in_chain(struct mp_address_hash *table, struct mp_address_node *node) {
  struct mp_address_node **chain = chain_of(table, node->scope, node->address);
  node->next = *chain;
  *chain = node;
}

static void grow(struct mp_address_hash *table) {
  struct mp_address_node **old = table->chains;
  const size_t old_count = table->chain_count, old_size = old_count * sizeof(void *);
  struct mp_address_node **grown = mp_map(GROWTH * old_size, "memprof hash table", 0);
  if (!grown)
    return;
  table->chains = grown;
  table->chain_count *= GROWTH;
  for (size_t index = 0; index < old_count; index++)
    for (struct mp_address_node *node = old[index], *next; node; node = next)
      next = node->next, put_in_chain(table, node);
  if (old != table->first_chains)
    mp_unmap(old, old_size);
}

struct mp_address_node *mp_address_hash_find(struct mp_address_hash *table, uint64_t scope,
                                             uintptr_t address) {
  return *link_to(table, scope, address);
}

void mp_address_hash_add(struct mp_address_hash *table, struct mp_address_node *node) {
  put_in_chain(table, node);
  if (++table->count > table->chain_count)
    grow(table);
}

struct mp_address_node *mp_address_hash_take(struct mp_address_hash *table, uint64_t scope,
                                             uintptr_t address) {
  struct mp_address_node **link = link_to(table, scope, address), *node = *link;
  if (node) {
    *link = node->next;
    table->count--;
  }
  return node;
}
