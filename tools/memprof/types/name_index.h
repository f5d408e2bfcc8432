// Finds the definitions of a struct, class or union in one module by name. Making the index walks
// the namespaces of every unit. It spells no name and enters no class until a search needs that.
#pragma once

#include "types/die_names.h"
#include "types/type_db.h"

struct name_index;

struct name_index *name_index_new(unit_reader *read, void *context);
void name_index_free(struct name_index *index);

// Appends the Dwarf_Die of each definition. `name` is a result of type_spelling().
void name_index_find(const struct name_index *index, struct die_names *names, const char *name,
                     GArray *definitions);
