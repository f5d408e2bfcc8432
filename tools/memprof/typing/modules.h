// The *typer*: the files and the DWARF of one process's modules. It is kept between the scans of
// that process, so that each module is read once.
//
// Invariant: the DWARF of libc, the C++ libraries, the allocators and our runtimes is never read.
//            It is large, and its variables point to free memory.
// Threads:   one at a time.
#pragma once

#include "image/image.h"
#include "symbolize/frame_typing.h"
#include "types/type_db.h"

enum { MOST_REGISTERS = 32 };

// What differs between processors. Registers have their DWARF numbers.
struct frame_layout {
  uint16_t machine; // As in an ELF header.
  unsigned register_count, sp;
  uint64_t kept_across_calls;            // A bit for each callee-saved register but `sp`.
  uint8_t places[MOST_REGISTERS];        // Of each register, among a stopped thread's words.
  int8_t saved_at_entry[MOST_REGISTERS]; // The registers in an mp_entry_state; -1 for a vector.
  unsigned saved_count;
  uint64_t dtv_offset; // From the thread pointer to the pointer to the dynamic thread vector.
  // The relocations that give a module's number in that vector, and an offset from the pointer.
  uint32_t module_relocation, offset_relocation;
};

// A variable with static or thread storage.
struct global {
  Dwarf_Die entry;
  bool is_thread_local;
};

struct typed_module {
  struct mp_range range; // First, for compare_with_range().
  uint64_t inode, bias;
  bool is_program;
  struct located *files;   // Allocated, since `info` refers to it and a module is moved.
  Dwarf_CFI *unwind_table; // May be NULL.
  // The rest are NULL if the DWARF is not read.
  struct debug_info *info;
  struct type_module *types;
  GArray *globals; // Of global.
  struct frame_typer *frame_typer;
  GHashTable *frame_types; // Its results, by address in the process.
};

struct typer {
  struct type_db *db;
  const struct frame_layout *layout; // NULL until a module of a known processor is loaded.
  GArray *modules;                   // Of typed_module: those of the latest image, by address.
  GArray *unloaded;                  // Of typed_module. Types may still refer to their DWARF.
  struct embedding_index *embeddings;
};

struct typer *typer_new(void);
void typer_free(struct typer *typer);

// Opens a module's files. The result may be empty, and its new owner is the caller.
typedef struct located module_opener(void *context, const struct image_module *module);

// Opens the image's modules that are new, and lists their globals. The process may be running.
void typer_load(struct typer *typer, const struct process_image *image, module_opener *open,
                void *context);

// NULL if no module with a file has the address.
const struct typed_module *typer_module_at(const struct typer *typer, uint64_t address);

// Whether any module has DWARF that is read.
bool typer_has_dwarf(const struct typer *typer);
