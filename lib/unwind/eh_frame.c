#include "unwind/eh_frame.h"

#include "base/bytes.h"
#include "loader/modules.h"

enum { READABLE_RANGES = 16 };

static struct mp_cursor cursor_at(const struct mp_unwind_tables *tables, uintptr_t address) {
  for (size_t index = 0; index < tables->readable_count; index++) {
    struct mp_range range = tables->readable[index];
    if (mp_range_holds(range, address))
      return (struct mp_cursor){address, range.start + range.size, false};
  }
  return (struct mp_cursor){0, 0, true};
}

// The body of the common information entry or frame description entry at `address`.
static struct mp_cursor entry_at(const struct mp_unwind_tables *tables, uintptr_t address) {
  struct mp_cursor cursor = cursor_at(tables, address);
  uint64_t size = mp_cursor_fixed(&cursor, 4);
  return mp_cursor_take(&cursor, size == UINT32_MAX ? mp_cursor_fixed(&cursor, 8) : size);
}

// The index is a sorted array of pairs: a function's start, and its entry. Both are 32-bit offsets
// from the start of the index.
enum index_column { FUNCTION_START, FUNCTION_ENTRY, INDEX_COLUMNS };

static uintptr_t index_cell(uintptr_t index, uintptr_t rows, size_t row, enum index_column column) {
  int32_t offset;
  __builtin_memcpy(&offset, (const char *)rows + (row * INDEX_COLUMNS + column) * sizeof offset,
                   sizeof offset);
  return index + (uintptr_t)offset;
}

// Returns the entry of the last function that starts at or before `address`, or 0.
static uintptr_t search_index(const struct mp_unwind_tables *tables, uintptr_t address) {
  struct mp_cursor cursor = cursor_at(tables, tables->index);
  uint8_t version = mp_cursor_byte(&cursor);
  uint8_t section_encoding = mp_cursor_byte(&cursor);
  uint8_t count_encoding = mp_cursor_byte(&cursor);
  uint8_t row_encoding = mp_cursor_byte(&cursor);
  mp_cursor_pointer(&cursor, section_encoding & MP_POINTER_FORM);
  uint64_t count = mp_cursor_pointer(&cursor, count_encoding);
  if (cursor.failed || version != 1 ||
      row_encoding != (MP_POINTER_FROM_INDEX | MP_POINTER_SDATA4) ||
      count > (cursor.end - cursor.at) / (INDEX_COLUMNS * sizeof(int32_t)))
    return 0;

  size_t low = 0, high = count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (index_cell(tables->index, cursor.at, middle, FUNCTION_START) <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low ? index_cell(tables->index, cursor.at, low - 1, FUNCTION_ENTRY) : 0;
}

static bool read_augmentation(struct mp_cursor letters, struct mp_cursor data,
                              struct mp_frame_program *program) {
  for (uint8_t letter; (letter = mp_cursor_byte(&letters));) {
    if (letter == 'R')
      program->pointer_encoding = mp_cursor_byte(&data);
    else if (letter == 'S')
      program->is_signal_frame = true;
    else if (letter == 'P')
      mp_cursor_pointer(&data, mp_cursor_byte(&data) & MP_POINTER_FORM);
    else if (letter == 'L')
      mp_cursor_byte(&data);
    else if (letter != 'B' && letter != 'G') // B is the pointer signing key, and G a tagged stack.
      return false;
  }
  return !data.failed;
}

static bool read_common_entry(struct mp_cursor entry, struct mp_frame_program *program,
                              bool *augmented) {
  uint64_t identifier = mp_cursor_fixed(&entry, 4);
  uint8_t version = mp_cursor_byte(&entry);
  struct mp_cursor letters = entry;
  while (mp_cursor_byte(&entry)) {
  }
  program->code_step = mp_cursor_unsigned(&entry);
  program->data_step = mp_cursor_signed(&entry);
  uint64_t return_column = version == 1 ? mp_cursor_byte(&entry) : mp_cursor_unsigned(&entry);

  uint8_t first_letter = mp_cursor_byte(&letters);
  *augmented = first_letter == 'z';
  bool understood = !first_letter;
  if (*augmented)
    understood =
        read_augmentation(letters, mp_cursor_take(&entry, mp_cursor_unsigned(&entry)), program);
  program->common_instructions = entry;
  return understood && !entry.failed && !identifier && (version == 1 || version == 3) &&
         return_column == MP_REGISTER_RETURN;
}

// Reads a function's frame description entry. `*size` receives the size of the function.
static bool read_function_entry(const struct mp_unwind_tables *tables, struct mp_cursor entry,
                                struct mp_frame_program *program, uint64_t *size) {
  uintptr_t common_entry = entry.at;
  common_entry -= mp_cursor_fixed(&entry, 4);
  *program = (struct mp_frame_program){.pointer_encoding = MP_POINTER_WORD};
  bool augmented;
  if (entry.failed || !read_common_entry(entry_at(tables, common_entry), program, &augmented))
    return false;
  program->start = mp_cursor_pointer(&entry, program->pointer_encoding);
  *size = mp_cursor_pointer(&entry, program->pointer_encoding & MP_POINTER_FORM);
  if (augmented)
    mp_cursor_take(&entry, mp_cursor_unsigned(&entry));
  program->instructions = entry;
  return !entry.failed;
}

// If several functions begin at one address, lld indexes only the first, which is then empty. The
// entries of the others follow its entry.
enum mp_row_search mp_eh_frame_row(const struct mp_unwind_tables *tables, uintptr_t address,
                                   struct mp_frame_row *row) {
  enum { ENTRIES_AFTER_EMPTY = 64 };
  const uintptr_t nearest = search_index(tables, address);
  if (!nearest)
    return MP_ROW_ABSENT;
  struct mp_cursor entry = entry_at(tables, nearest);
  struct mp_frame_program program;
  uint64_t size;
  if (!read_function_entry(tables, entry, &program, &size))
    return MP_ROW_MALFORMED;
  const bool is_empty = !size;
  for (size_t tries = 0; address - program.start >= size; tries++) {
    if (!is_empty || tries == ENTRIES_AFTER_EMPTY)
      return MP_ROW_ABSENT;
    entry = entry_at(tables, entry.end);
    if (!read_function_entry(tables, entry, &program, &size))
      size = 0;
  }
  return mp_frame_program_run(&program, address, row) ? MP_ROW_FOUND : MP_ROW_MALFORMED;
}

// Builds the row for the signal return trampoline, whose own table may be missing or incomplete.
static bool describe_signal_return(const struct mp_unwind_tables *tables, uintptr_t address,
                                   struct mp_frame_row *row) {
  static const char wanted[] = MP_SIGNAL_RETURN_CODE;
  const struct mp_cursor code = cursor_at(tables, address + 1);
  if (code.end - code.at < sizeof wanted - 1 ||
      !mp_bytes_equal((const void *)code.at, wanted, sizeof wanted - 1))
    return false;
  *row = (struct mp_frame_row){.places.cfa = {0, MP_PLACE_IN_REGISTER, MP_REGISTER_SP},
                               .is_signal_frame = true,
                               .is_kernels = true};
  for (unsigned number = 0; number < MP_REGISTER_COUNT; number++)
    row->places.registers[number] =
        (struct mp_place){(int32_t)mp_saved_by_signal(number), MP_PLACE_AT_CFA, 0};
  return true;
}

enum mp_row_search mp_module_row(const struct mp_module *module, uintptr_t address,
                                 struct mp_frame_row *row) {
  struct mp_range readable[READABLE_RANGES];
  struct mp_unwind_tables tables = {.readable = readable};
  for (size_t index = 0; index < module->header_count; index++) {
    const Elf64_Phdr *header = &module->headers[index];
    struct mp_range range = {module->bias + header->p_vaddr, header->p_memsz};
    if (header->p_type == PT_GNU_EH_FRAME)
      tables.index = range.start;
    if (header->p_type == PT_LOAD && header->p_flags & PF_R &&
        tables.readable_count < READABLE_RANGES)
      readable[tables.readable_count++] = range;
  }
  const enum mp_row_search search = mp_eh_frame_row(&tables, address, row);
  return (search != MP_ROW_FOUND || row->is_signal_frame) &&
                 describe_signal_return(&tables, address, row)
             ? MP_ROW_FOUND
             : search;
}
