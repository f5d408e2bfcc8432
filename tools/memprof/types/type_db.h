// The types of a set of modules, read from their DWARF on demand.
//
// Asking for a DIE's type reads only that DIE's unit. A declaration, or a search by name, makes an
// index of the module's units, and of the other modules only if that one has no definition.
//
// Terms:     DIE: a debugging information entry, one node of a DWARF unit's tree.
// Limits:    a million types. Past that, further ones are NULL.
// Threads:   one at a time.
#pragma once

#include "types/type.h"

#include <elfutils/libdw.h>

typedef struct type_db type_db;
struct type_module;

// Sets `root` to the DIE of a module's unit, counted from 0. Returns false past the last one. It
// may open the module's files on its first call. debug_info_unit() is such a function.
typedef bool unit_reader(void *context, size_t index, Dwarf_Die *root);

struct type_db *type_db_new(void);
void type_db_free(struct type_db *db);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(type_db, type_db_free)

// Reads nothing yet. The module's DWARF must stay open while the type_db is used.
struct type_module *type_db_add_module(struct type_db *db, unit_reader *read, void *context);

// Leaves the module out of all searches by name, for a caller that cannot afford to walk its units.
void type_module_forgo_index(struct type_module *module);

// The type that a DIE of this module describes. NULL for void, or if the DWARF is corrupt.
const struct type *type_of_die(struct type_module *module, Dwarf_Die *die);

// The type of a variable, parameter or member, or the one that a function returns; or NULL.
const struct type *type_of_entity(struct type_module *module, Dwarf_Die *entity);

// The struct, class or union with this name, as type_spelling() gives it. The definitions in
// `first`, which may be NULL, hide those of other modules. NULL if there is none, or several.
const struct type *type_db_find(struct type_db *db, struct type_module *first, const char *name);
