// Parses the notes of a core, which describe the process: its threads, its auxiliary vector, and
// the files that it had mapped.
//
// Invariant: a note that is malformed is ignored.
#pragma once

#include "base/compiler.h"

#include <gelf.h>
#include <glib.h>

// What differs between the cores of processors.
struct core_layout {
  uint16_t machine;                        // As in an ELF header.
  const char *name;                        // As in MP_PROCESSORS.
  size_t register_count;                   // The general registers in NT_PRSTATUS.
  size_t sp, pc, thread_pointer, call;     // Indices among those,
  uint32_t thread_pointer_note, call_note; // unless a note of its own has the value.
  uint32_t vector_notes[3];
  long epoll_waits[3];     // The system calls that wait for an epoll set.
  size_t red_zone;         // As MP_RED_ZONE,
  bool calls_keep_vectors; // and as MP_CALLS_KEEP_VECTORS.
};

struct core_thread {
  int id;
  uint64_t sp, pc, thread_pointer;
  long call; // The system call that it is in, or -1 if it is in none or the core does not say.
  size_t first_register, register_count; // In `registers`: the general ones, then the vectors.
};

// A mapping of a file.
struct core_mapping {
  struct mp_range range;
  uint64_t offset;
  const char *path;
};

struct core_notes {
  const struct core_layout *layout; // The processor.
  int pid;                          // 0 if it is not known.
  int signal;                       // The signal that ended the process, or 0, as after gcore.
  char name[17];                    // As `ps` shows it.
  char command[81];  // The arguments, joined by spaces. A core has only the first 80 bytes.
  GArray *threads;   // Of core_thread. After a signal, the first is the one that got it.
  GArray *registers; // Of uint64_t.
  GArray *auxiliary; // Of Elf64_auxv_t.
  GArray *mappings;  // Of core_mapping, in order of address and without overlaps.

  // Private.
  GStringChunk *paths;
};

// Returns false if we do not know the processor. The notes must be cleared in any case.
bool core_notes_init(struct core_notes *notes, uint16_t machine);
void core_notes_clear(struct core_notes *notes);

// Adds the contents of a PT_NOTE segment. Returns false unless all of it was well-formed.
bool core_notes_parse(struct core_notes *notes, Elf_Data *segment);

// Appends to `mappings`, unless the mapping is empty or begins before the last one ends.
void core_notes_add_mapping(struct core_notes *notes, struct core_mapping mapping);

// A value of the auxiliary vector, such as that of AT_ENTRY, or 0.
uint64_t core_auxiliary_value(const struct core_notes *notes, uint64_t type);
