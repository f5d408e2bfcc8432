// A chained hash table that finds records by address. It is intrusive: the caller owns each record,
// and embeds a node in it.
//
// Invariant: adding never fails. If there is no memory to grow the table, its chains get longer.
// Threads:   for use by one thread at a time. A zero-initialised table is empty.
// Context:   safe inside malloc.
#pragma once

#include "base/compiler.h"

// The key is `scope` and `address` together, so each scope may have a record for the same address.
struct mp_address_node {
  struct mp_address_node *next;
  uint64_t scope;
  uintptr_t address;
};

struct mp_address_hash {
  size_t count, chain_count;
  struct mp_address_node **chains; // `first_chains` until the table grows.
  struct mp_address_node *first_chains[64];
};

// Returns the node with this key, or NULL.
struct mp_address_node *mp_address_hash_find(struct mp_address_hash *table, uint64_t scope,
                                             uintptr_t address);

// Adds a node whose key is filled in.
void mp_address_hash_add(struct mp_address_hash *table, struct mp_address_node *node);

// Removes and returns the node with this key, or returns NULL.
struct mp_address_node *mp_address_hash_take(struct mp_address_hash *table, uint64_t scope,
                                             uintptr_t address);
