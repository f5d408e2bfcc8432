#include "hints/callers.h"

#include "arch/arch.h"
#include "symbolize/machine_step.h"

#include <dwarf.h>
#include <string.h>

// Real programs nest their scopes far less deeply. The limit bounds recursion on corrupt DWARF.
enum { NESTING_LIMIT = 1024 };

struct references {
  uint64_t calls, jumps;
  bool has_unknown;   // Its address is taken or exported, or could not be followed.
  uint64_t last_jump; // The address of one of the jumps.
};

struct function {
  struct references inlined;
  GArray *entries; // Of uint64_t: the addresses of its copies that are not inlined.
};

struct callers {
  GHashTable *functions; // By GUID.
  GHashTable *entries;   // From an entry address to its references, which folded functions share.
  bool has_read_code, has_seen_all_addresses, has_seen_all_scopes;
  const struct elf_file *binary;
  struct debug_info *info;
};

static void free_function(void *function) {
  g_array_unref(((struct function *)function)->entries);
  g_free(function);
}

static uint64_t guid_of(const char *name) {
  uint64_t digest[2];
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
  g_checksum_update(checksum, (const guchar *)name, -1);
  g_checksum_get_digest(checksum, (guint8 *)digest, &(gsize){sizeof digest});
  return digest[0];
}

static uint64_t guid_of_entry(Dwarf_Die *entry) {
  Dwarf_Attribute attribute;
  const char *name = dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute));
  return guid_of(name ?: dwarf_diename(entry) ?: "");
}

// The record of the function that an entry describes, which is added if it is new.
static struct function *function_of(struct callers *self, Dwarf_Die *entry) {
  void *const key = GSIZE_TO_POINTER(guid_of_entry(entry));
  struct function *function = g_hash_table_lookup(self->functions, key);
  if (!function) {
    function = g_new0(struct function, 1);
    function->entries = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_hash_table_insert(self->functions, key, function);
  }
  return function;
}

// Finds where a function's code begins. Fails if it has none, or has several pieces.
static bool find_start(Dwarf_Die *function, uint64_t missing_base, uint64_t *start) {
  Dwarf_Addr base = 0, low, high;
  const ptrdiff_t next = dwarf_ranges(function, 0, &base, &low, &high);
  if (next <= 0)
    return false;
  *start = low + (!base && dwarf_hasattr(function, DW_AT_ranges) ? missing_base : 0);
  return dwarf_ranges(function, next, &base, &low, &high) <= 0;
}

// Notes where a function that has code begins. Returns false for a copy that the linker discarded,
// whose address is 0, 1 or all ones.
static bool add_entry(struct callers *self, Dwarf_Die *entry, uint64_t missing_base) {
  uint64_t address;
  if (!find_start(entry, missing_base, &address)) {
    if (dwarf_hasattr(entry, DW_AT_ranges) || dwarf_hasattr(entry, DW_AT_low_pc))
      function_of(self, entry)->inlined.has_unknown = true;
    return true;
  }
  if (address <= 1 || address == UINT64_MAX)
    return false;
  // The copies of an inline function in several units may all have the address of the one kept.
  struct function *function = function_of(self, entry);
  for (size_t index = 0; index < function->entries->len; index++)
    if (g_array_index(function->entries, uint64_t, index) == address)
      return false;
  g_array_append_val(function->entries, address);
  g_hash_table_insert(self->entries, GSIZE_TO_POINTER(address), g_new0(struct references, 1));
  return true;
}

// Adds the functions and the inlined calls below an entry.
static void add_scopes(struct callers *self, Dwarf_Die *parent, uint64_t missing_base,
                       unsigned depth) {
  Dwarf_Die entry;
  self->has_seen_all_scopes &= depth < NESTING_LIMIT;
  if (depth == NESTING_LIMIT || dwarf_child(parent, &entry))
    return;
  do {
    const int tag = dwarf_tag(&entry);
    if (tag == DW_TAG_inlined_subroutine)
      function_of(self, &entry)->inlined.calls++;
    if (tag != DW_TAG_subprogram || add_entry(self, &entry, missing_base))
      add_scopes(self, &entry, missing_base, depth + 1);
  } while (!dwarf_siblingof(&entry, &entry));
}

// NULL unless a function begins at the address.
static struct references *references_to(const struct callers *self, uint64_t address) {
  return g_hash_table_lookup(self->entries, GSIZE_TO_POINTER(address));
}

// Counts the calls and jumps in a section of code, and the addresses that it computes.
static void scan_code(struct callers *self, const uint8_t *bytes, size_t size, uint64_t address) {
  for (size_t at = 0; at < size;) {
    const struct machine_step step = decode_step(bytes + at, size - at, address + at);
    at += step.length ?: calling_convention.instruction_alignment;
    const bool is_address = step.kind == STEP_ADD && step.base == NO_REGISTER;
    struct references *found =
        references_to(self, is_address ? (uint64_t)step.offset : step.target);
    if (found && step.kind == STEP_CALL)
      found->calls++;
    else if (found && (step.kind == STEP_JUMP || step.kind == STEP_BRANCH))
      found->jumps++, found->last_jump = address + at - 1;
    else if (found)
      found->has_unknown = true;
  }
}

// Marks each function whose address appears as a number of `width` bytes at a multiple of `stride`.
static void scan_numbers(struct callers *self, const uint8_t *bytes, size_t size, size_t width,
                         size_t stride) {
  for (size_t at = 0; at + width <= size; at += stride) {
    uint64_t number = 0;
    memcpy(&number, bytes + at, width);
    struct references *found = references_to(self, number);
    if (found)
      found->has_unknown = true;
  }
}

// Scans each loaded section. Data includes the relocations and the exported symbols. Only code at a
// fixed address can hold an address as a constant.
static void scan_sections(struct callers *self, const struct elf_file *binary, bool is_fixed) {
  for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
    GElf_Shdr header;
    size_t size;
    if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
        header.sh_type == SHT_NOBITS)
      continue;
    const uint8_t *bytes = bytes_at(binary, header.sh_addr, &size);
    size = MIN(size, header.sh_size);
    if (!(header.sh_flags & SHF_EXECINSTR)) {
      scan_numbers(self, bytes, size, sizeof(uint64_t), sizeof(uint64_t));
      continue;
    }
    self->has_read_code |= size > 0;
    scan_code(self, bytes, size, header.sh_addr);
    if (is_fixed)
      scan_numbers(self, bytes, size, sizeof(uint32_t), 1);
  }
}

struct callers *callers_new(const struct elf_file *binary, struct debug_info *info) {
  struct callers *self = g_new(struct callers, 1);
  *self = (struct callers){g_hash_table_new_full(NULL, NULL, NULL, free_function),
                           g_hash_table_new_full(NULL, NULL, NULL, g_free),
                           .has_seen_all_scopes = true, binary, info};
  Dwarf_Die unit;
  for (size_t index = 0; debug_info_unit(info, index, &unit); index++)
    add_scopes(self, &unit, debug_info_unit_base(info, index), 0);
  GElf_Ehdr header;
  if (!gelf_getehdr(binary->elf, &header) || header.e_machine != MP_ELF_MACHINE)
    return self;
  scan_sections(self, binary, header.e_type == ET_EXEC);
  // A processor with instructions of one size takes two for an address, which is not followed.
  self->has_seen_all_addresses = calling_convention.instruction_alignment == 1;
  return self;
}

void callers_free(struct callers *self) {
  g_hash_table_unref(self->functions);
  g_hash_table_unref(self->entries);
  g_free(self);
}

// All that leads to any copy of the function.
static struct references references_of(const struct callers *self, uint64_t guid) {
  const struct function *function = g_hash_table_lookup(self->functions, GSIZE_TO_POINTER(guid));
  if (!function || !self->has_seen_all_scopes || !self->has_read_code)
    return (struct references){UINT64_MAX, UINT64_MAX, true, 0};
  struct references sum = function->inlined;
  for (size_t index = 0; index < function->entries->len; index++) {
    const struct references *own =
        references_to(self, g_array_index(function->entries, uint64_t, index));
    sum.calls += own->calls;
    sum.jumps += own->jumps;
    sum.has_unknown |= own->has_unknown || !self->has_seen_all_addresses;
  }
  return sum;
}

bool has_one_caller(const struct callers *self, uint64_t guid) {
  const struct references all = references_of(self, guid);
  return all.calls == 1 && !all.jumps && !all.has_unknown;
}

// Where the function that is not inlined at the address begins, or 0. Sets `*guid` if it is found.
static uint64_t start_of_function(const struct callers *self, uint64_t address, uint64_t *guid) {
  g_autoptr(GArray) scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
  debug_info_scopes(self->info, address, scopes);
  uint64_t start;
  if (!scopes->len || !find_start(&g_array_index(scopes, Dwarf_Die, scopes->len - 1),
                                  debug_info_missing_base(self->info, address), &start))
    return 0;
  *guid = guid_of_entry(&g_array_index(scopes, Dwarf_Die, scopes->len - 1));
  return start;
}

// What the call of a frame calls, or 0 if it is indirect. A frame is at its call's last byte.
static uint64_t target_of_call(const struct callers *self, uint64_t frame) {
  enum { SHORTEST_DIRECT_CALL = 4, LONGEST_DIRECT_CALL = 5 }; // Bytes, on our processors.
  for (size_t length = SHORTEST_DIRECT_CALL; length <= LONGEST_DIRECT_CALL; length++) {
    size_t size;
    const uint8_t *bytes = bytes_at(self->binary, frame + 1 - length, &size);
    const struct machine_step step = decode_step(bytes, MIN(size, length), frame + 1 - length);
    if (step.kind == STEP_CALL && step.length == length && step.target)
      return step.target;
  }
  return 0;
}

// The compiler follows no indirect call, so nothing behind one gets a cold hint from this stack.
bool may_hide_shared_function(const struct callers *self, uint64_t inner, uint64_t outer) {
  uint64_t guid = 0;
  if (!self->has_read_code)
    return true;
  const uint64_t called = target_of_call(self, outer),
                 start = start_of_function(self, inner, &guid);
  if (!called || called == start)
    return false;
  const struct references *found = references_to(self, start);
  return !found || found->jumps != 1 ||
         start_of_function(self, found->last_jump, &guid) != called || !has_one_caller(self, guid);
}

bool is_outermost(const struct callers *self, uint64_t guid) {
  const struct references all = references_of(self, guid);
  return guid == guid_of("main") || (!all.calls && all.jumps + all.has_unknown <= 1);
}
