#include "image/core_notes.h"

#include <limits.h>
#include <signal.h>
#include <string.h>

enum { WORD = sizeof(uint64_t) };

// Offsets in the kernel's struct elf_prstatus and struct elf_prpsinfo, on any 64-bit processor.
enum { STATUS_SIGNAL = 12, STATUS_THREAD = 32, STATUS_REGISTERS = 112 };
enum { INFO_PID = 24, INFO_NAME = 40, INFO_COMMAND = 56, INFO_SIZE = 136 };

// NT_ARM_SSVE, which older C libraries do not define.
enum { NOTE_ARM_SSVE = 0x40b };

static const struct core_layout layouts[] = {
#include "arch/core_layouts.def"
};

bool core_notes_init(struct core_notes *notes, uint16_t machine) {
  *notes = (struct core_notes){.threads = g_array_new(FALSE, FALSE, sizeof(struct core_thread)),
                               .registers = g_array_new(FALSE, FALSE, WORD),
                               .auxiliary = g_array_new(FALSE, FALSE, sizeof(Elf64_auxv_t)),
                               .mappings = g_array_new(FALSE, FALSE, sizeof(struct core_mapping)),
                               .paths = g_string_chunk_new(PATH_MAX)};
  for (size_t index = 0; index < G_N_ELEMENTS(layouts); index++)
    if (layouts[index].machine == machine)
      notes->layout = &layouts[index];
  return notes->layout;
}

void core_notes_clear(struct core_notes *notes) {
  if (!notes->paths)
    return;
  g_array_unref(notes->threads);
  g_array_unref(notes->registers);
  g_array_unref(notes->auxiliary);
  g_array_unref(notes->mappings);
  g_string_chunk_free(notes->paths);
  *notes = (struct core_notes){0};
}

// Reads a little-endian number of `size` bytes. Notes are aligned to 4 bytes only.
static uint64_t number_at(const char *bytes, size_t size) {
  uint64_t number = 0;
  memcpy(&number, bytes, size);
  return number;
}

static uint64_t word_at(const char *bytes, size_t index) {
  return number_at(bytes + index * WORD, WORD);
}

// NT_PRSTATUS begins a thread. gcore records the SIGSTOP with which it stopped the process.
static bool add_thread(struct core_notes *notes, const char *bytes, size_t size) {
  const struct core_layout *layout = notes->layout;
  if (size < STATUS_REGISTERS + layout->register_count * WORD)
    return false;
  const char *registers = bytes + STATUS_REGISTERS;
  const struct core_thread thread = {
      .id = (int)number_at(bytes + STATUS_THREAD, sizeof(int)),
      .sp = word_at(registers, layout->sp),
      .pc = word_at(registers, layout->pc),
      .thread_pointer =
          layout->thread_pointer_note ? 0 : word_at(registers, layout->thread_pointer),
      .call = layout->call_note ? -1 : (long)word_at(registers, layout->call),
      .first_register = notes->registers->len,
      .register_count = layout->register_count};
  const int signal = (int)number_at(bytes + STATUS_SIGNAL, sizeof(short));
  if (!notes->threads->len && signal != SIGSTOP && signal < NSIG)
    notes->signal = signal;
  g_array_append_val(notes->threads, thread);
  g_array_append_vals(notes->registers, registers, (guint)layout->register_count);
  return true;
}

// A note with more registers belongs to the thread of the last NT_PRSTATUS.
static void add_registers(struct core_notes *notes, uint32_t type, const char *bytes, size_t size) {
  if (!notes->threads->len || !type || size < sizeof(int))
    return;
  struct core_thread *thread =
      &g_array_index(notes->threads, struct core_thread, notes->threads->len - 1);
  if (type == notes->layout->call_note)
    thread->call = (int)number_at(bytes, sizeof(int));
  if (type == notes->layout->thread_pointer_note && size >= WORD)
    thread->thread_pointer = word_at(bytes, 0);
  for (size_t index = 0; index < G_N_ELEMENTS(notes->layout->vector_notes); index++)
    if (type == notes->layout->vector_notes[index]) {
      g_array_append_vals(notes->registers, bytes, (guint)(size / WORD));
      thread->register_count += size / WORD;
    }
}

// NT_PRPSINFO. The kernel leaves a space after the last argument.
static bool add_process(struct core_notes *notes, const char *bytes, size_t size) {
  if (size < INFO_SIZE)
    return false;
  notes->pid = (int)number_at(bytes + INFO_PID, sizeof(int));
  memcpy(notes->name, bytes + INFO_NAME, sizeof notes->name - 1);
  g_strchomp(memcpy(notes->command, bytes + INFO_COMMAND, sizeof notes->command - 1));
  return true;
}

void core_notes_add_mapping(struct core_notes *notes, struct core_mapping mapping) {
  GArray *all = notes->mappings;
  if (mp_range_end(mapping.range) <= mapping.range.start ||
      (all->len && mapping.range.start <
                       mp_range_end(g_array_index(all, struct core_mapping, all->len - 1).range)))
    return;
  mapping.path = g_string_chunk_insert_const(notes->paths, mapping.path);
  g_array_append_val(all, mapping);
}

// NT_FILE has a count and the unit of offsets, then the start, end and offset of each mapping, and
// then the path of each.
static bool add_mappings(struct core_notes *notes, const char *bytes, size_t size) {
  enum { HEADER_WORDS = 2, ENTRY_WORDS = 3 };
  if (size / WORD < HEADER_WORDS || word_at(bytes, 0) > (size / WORD - HEADER_WORDS) / ENTRY_WORDS)
    return false;
  const uint64_t count = word_at(bytes, 0), unit = word_at(bytes, 1);
  const char *path = bytes + (HEADER_WORDS + count * ENTRY_WORDS) * WORD;
  for (size_t index = 0; index < count; index++) {
    const char *entry = bytes + (HEADER_WORDS + index * ENTRY_WORDS) * WORD;
    const char *end = memchr(path, 0, MIN((size_t)(bytes + size - path), 2 * (size_t)PATH_MAX));
    if (!end)
      return false;
    const uint64_t start = word_at(entry, 0);
    core_notes_add_mapping(
        notes,
        (struct core_mapping){{start, word_at(entry, 1) - start}, word_at(entry, 2) * unit, path});
    path = end + 1;
  }
  return true;
}

// Returns false if the note is malformed.
static bool add_note(struct core_notes *notes, uint32_t type, const char *bytes, size_t size) {
  switch (type) {
  case NT_PRSTATUS:
    return add_thread(notes, bytes, size);
  case NT_PRPSINFO:
    return add_process(notes, bytes, size);
  case NT_FILE:
    return add_mappings(notes, bytes, size);
  case NT_AUXV:
    g_array_append_vals(notes->auxiliary, bytes, (guint)(size / sizeof(Elf64_auxv_t)));
    return true;
  default:
    add_registers(notes, type, bytes, size);
    return true;
  }
}

static bool is_named(const char *name, size_t size, const char *wanted) {
  return size == strlen(wanted) + 1 && !memcmp(name, wanted, size);
}

bool core_notes_parse(struct core_notes *notes, Elf_Data *segment) {
  const char *bytes = segment->d_buf;
  bool is_well_formed = true;
  for (size_t at = 0, name, contents; at < segment->d_size;) {
    GElf_Nhdr note;
    if (!(at = gelf_getnote(segment, at, &note, &name, &contents)))
      return false;
    if (is_named(bytes + name, note.n_namesz, "CORE") ||
        is_named(bytes + name, note.n_namesz, "LINUX"))
      is_well_formed &= add_note(notes, note.n_type, bytes + contents, note.n_descsz);
  }
  return is_well_formed;
}

uint64_t core_auxiliary_value(const struct core_notes *notes, uint64_t type) {
  for (size_t index = 0; index < notes->auxiliary->len; index++)
    if (g_array_index(notes->auxiliary, Elf64_auxv_t, index).a_type == type)
      return g_array_index(notes->auxiliary, Elf64_auxv_t, index).a_un.a_val;
  return 0;
}
