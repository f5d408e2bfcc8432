#include "inspect/thread_layout.h"

#include "detour/code.h"

#include <limits.h>
#include <string.h>

enum { WORD = sizeof(uint64_t) };
// glibc's list of stacks in use is followed by that of the program's own stacks, and then by that
// of the cached ones. The limit ends a list that is damaged.
enum { LIST_HEAD = 2 * WORD, LISTS_IN_USE = 2, LISTS = 3, MOST_STACKS = 1 << 16 };
// glibc's descriptor has about 2 KiB. Larger figures come from a damaged image.
#define LARGEST_DESCRIPTOR (64 * MP_KIB)
#define LARGEST_VARIABLES (1024 * MP_MIB)

static bool read_word(void *image, uintptr_t address, uintptr_t *word) {
  return image_read(image, address, word, sizeof *word);
}

// Reads a variable that libc exports. Before glibc 2.34 it has none of those that we ask for.
static bool read_libc_variable(const struct stored_image *stored, const char *name, void *to,
                               size_t size) {
  const struct mp_range libc = stored_image_libc(stored);
  FOR_EACH_MODULE(module, &stored->image) {
    uint64_t bias;
    const struct elf_file *binary = mp_range_holds(libc, module->range.start)
                                        ? stored_image_binary(stored, module, &bias)
                                        : NULL;
    const uint64_t address = binary ? exported_address(binary, name) : 0;
    if (address)
      return image_read(&stored->image, bias + address, to, size);
  }
  return false;
}

// Reads the offsets that glibc publishes for libthread_db, as mp_thread_list_find() does.
static struct mp_thread_list find_thread_list(const struct stored_image *stored) {
  struct {
    uint32_t bits, count, offset;
  } made, link, id;
  uint64_t loader;
  const bool is_found =
      read_libc_variable(stored, "__nptl_rtld_global", &loader, sizeof loader) &&
      read_libc_variable(stored, "_thread_db_rtld_global__dl_stack_used", &made, sizeof made) &&
      read_libc_variable(stored, "_thread_db_pthread_list", &link, sizeof link) &&
      read_libc_variable(stored, "_thread_db_pthread_tid", &id, sizeof id);
  return is_found && loader && link.bits == 2 * WORD * CHAR_BIT && id.bits == 32
             ? (struct mp_thread_list){loader + made.offset, link.offset, id.offset}
             : (struct mp_thread_list){0, 0, 0};
}

// The size of all modules' thread-local variables. Any that lie further from the thread pointer are
// roots as part of the stack, or of the memory around the main thread's descriptor.
static uint64_t size_of_variables(const struct stored_image *stored) {
  uint64_t size = 0, bias;
  FOR_EACH_MODULE(module, &stored->image) {
    const struct elf_file *binary = stored_image_binary(stored, module, &bias);
    GElf_Phdr header;
    if (binary && elf_file_find_header(binary, PT_TLS, &header))
      size += MIN(header.p_memsz, LARGEST_VARIABLES) + MIN(header.p_align, LARGEST_DESCRIPTOR);
  }
  return mp_round_up(MIN(size, LARGEST_VARIABLES), WORD);
}

// The size of glibc's thread descriptor.
static size_t size_of_descriptor(const struct stored_image *stored) {
  uint32_t size;
  return read_libc_variable(stored, "_thread_db_sizeof_pthread", &size, sizeof size) && size &&
                 size <= LARGEST_DESCRIPTOR
             ? size
             : MP_USUAL_DESCRIPTOR_SIZE;
}

// Returns the thread pointer that goes with a stack pointer, or 0. A thread's descriptor lies just
// above its stack. That of the main thread is the last in the list of the program's own stacks.
// Thread ids would not do, since the process may be in another PID namespace.
static uint64_t pointer_of_stack(const struct stored_image *stored, const GArray *pointers,
                                 uint64_t main_pointer, uint64_t sp) {
  const struct image_region *stack = image_region_at(&stored->image, sp);
  if (!stack)
    return 0;
  if (!strcmp(stack->path, "[stack]"))
    return main_pointer;
  uint64_t nearest = 0;
  FOR_EACH_IN_ARRAY(uint64_t, pointer, pointers) {
    if (*pointer > sp && mp_range_holds(stack->range, *pointer) && (!nearest || *pointer < nearest))
      nearest = *pointer;
  }
  return nearest;
}

void locate_waiting_threads(struct stored_image *stored) {
  if (!stored->unknown_threads)
    return;
  const struct mp_thread_list list = find_thread_list(stored);
  const uint64_t to_pointer =
      (MP_DESCRIPTOR_IS_ABOVE ? 0 : size_of_descriptor(stored)) - list.link_offset;
  g_autoptr(GArray) pointers = g_array_new(FALSE, FALSE, sizeof(uint64_t));
  uint64_t last = 0;
  for (size_t index = 0; list.head && index < LISTS_IN_USE; index++) {
    const uint64_t head = list.head + index * LIST_HEAD;
    last = 0;
    for (uintptr_t entry = head; pointers->len < MOST_STACKS &&
                                 read_word(&stored->image, entry, &entry) && entry != head;) {
      last = entry + to_pointer;
      g_array_append_val(pointers, last);
    }
  }
  struct mp_stopped_thread *threads = stored->threads.items;
  size_t located = 0;
  for (size_t index = 0; index < stored->threads.count; index++)
    if (!threads[index].pointer) {
      threads[index].pointer = pointer_of_stack(stored, pointers, last, threads[index].sp);
      located += threads[index].pointer != 0;
    }
  stored->lacks_only_registers = located == stored->unknown_threads;
}

struct mp_thread_layout find_thread_layout(const struct stored_image *stored) {
  struct mp_thread_layout layout = {0};
  FOR_EACH_THREAD(thread, &stored->image) {
    const struct image_region *stack = image_region_at(&stored->image, thread->sp);
    if (stack && !strcmp(stack->path, "[stack]"))
      layout.first_thread = thread->pointer;
  }
  if (!layout.first_thread)
    return layout;
  layout.descriptor_size = size_of_descriptor(stored);
  const uint64_t variables = size_of_variables(stored);
  layout.above = MP_DESCRIPTOR_IS_ABOVE ? layout.descriptor_size : variables + (uint64_t)2 * WORD;
  layout.below = MP_DESCRIPTOR_IS_ABOVE ? variables : layout.descriptor_size;
  layout.mark_offset = mp_thread_mark_offset(
      (struct mp_word_source){read_word, (void *)&stored->image}, layout.first_thread);
  layout.list = find_thread_list(stored);
  return layout;
}

// If the two words at `address` are zeros, lists their region as missing and returns true.
static bool check_for_zeros(struct stored_image *stored, uint64_t address) {
  const struct image_region *region = image_region_at(&stored->image, address);
  uint64_t words[2];
  if (!region || !image_read(&stored->image, address, words, sizeof words) || words[0] || words[1])
    return false;
  stored_image_add_missing(stored, region->range, MISSING_UNREADABLE);
  return true;
}

// A thread pointer leads to the thread's DTV.
void find_blank_stacks(struct stored_image *stored) {
  if (!stored_image_libc(stored).size)
    return;
  bool is_found = false;
  FOR_EACH_THREAD(thread, &stored->image) { is_found |= check_for_zeros(stored, thread->pointer); }
  const uint64_t first = is_found ? 0 : find_thread_list(stored).head;
  for (uint64_t head = first; first && head < first + (uint64_t)LISTS * LIST_HEAD;
       head += LIST_HEAD) {
    uintptr_t entry = head;
    for (size_t count = 0; count < MOST_STACKS && read_word(&stored->image, entry, &entry) &&
                           entry != head && !check_for_zeros(stored, entry);)
      count++;
  }
}

// Whether one of the file's symbol tables names makecontext(), or it has no symbols at all.
static bool may_call_makecontext(const struct elf_file *binary, GElf_Word table) {
  bool has_symbols = false;
  FOR_EACH_ELF_SYMBOL(symbol, binary->elf, table) {
    if (symbol.name && g_str_has_prefix(symbol.name, "makecontext"))
      return true;
    has_symbols = true;
  }
  return !has_symbols;
}

// A static program has no imports, and has the function only if it uses it. The attached runtime
// calls it only to learn its return address.
bool may_have_fibers(const struct stored_image *stored) {
  const struct mp_range libc = stored_image_libc(stored);
  uint64_t bias;
  FOR_EACH_MODULE(module, &stored->image) {
    const struct elf_file *binary = stored_image_binary(stored, module, &bias);
    if (mp_range_holds(libc, module->range.start) || strstr(module->path, "memprof-attached"))
      continue;
    if (!binary || may_call_makecontext(binary, libc.size ? SHT_DYNSYM : SHT_SYMTAB))
      return true;
  }
  return false;
}
