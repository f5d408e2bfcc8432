// Finds the structs that have a given struct as a member or base, at any depth. A pointer to a
// header or to a list's link then leads to the struct around it, as with container_of().
// It also finds the structs that repeat a given struct's members at their start, which is how much
// C code derives one type from another.
//
// Invariant: the index has only names and DIEs. Types are read when they are asked for.
#pragma once

#include "types/type_db.h"

struct embedding {
  const struct type *outer;
  uint64_t offset;
};

struct embedding_index *embedding_index_new(void);
void embedding_index_free(struct embedding_index *index);

// Notes the members of a struct, or of the unnamed struct behind a typedef. Ignores other entries.
void embedding_index_add(struct embedding_index *index, struct type_module *module,
                         Dwarf_Die *entry);

// Returns the embeddings of `inner`, by rising offset, or NULL if there are too many to list. A
// struct that adds no byte to its member is left out. The index owns the result.
const GArray *embeddings_of(struct embedding_index *index, const struct type *inner);

// Returns, as embeddings at offset 0, the larger structs that begin with the same members as `head`
// by name, offset and size. Past a limit on candidates the rest are left out. The index owns it.
const GArray *extensions_of(struct embedding_index *index, const struct type *head);
