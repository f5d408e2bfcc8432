#include "heap/allocators/module_state.h"

#include <elf.h>
#include <string.h>

enum {
  // How much .bss is assumed without program headers. An allocator's own takes up to 3 MiB.
  DEFAULT_BSS_SIZE = 16 << 20,
  // Of a larger region only this much at each end is read, so that a program's huge static array
  // costs no time. An allocator's variables are before or after such an array.
  MOST_SCANNED_AT_AN_END = 64 << 20,
  // Linkers write about a dozen.
  MOST_PROGRAM_HEADERS = 64,
};

// Returns the end of the module's .bss, which the kernel may have merged with the next mapping.
static uint64_t end_of_bss(struct image_cache *cache, const struct image_module *module) {
  Elf64_Ehdr file;
  uint64_t start = UINT64_MAX, end = 0;
  if (cached_read(cache, module->range.start, &file, sizeof file) &&
      !memcmp(file.e_ident, ELFMAG, SELFMAG))
    for (size_t index = 0; index < mp_min(file.e_phnum, MOST_PROGRAM_HEADERS); index++) {
      Elf64_Phdr header;
      cached_read(cache, module->range.start + file.e_phoff + index * sizeof header, &header,
                  sizeof header);
      if (header.p_type != PT_LOAD)
        continue;
      start = mp_min(start, mp_round_down(header.p_vaddr, MP_SMALLEST_PAGE_SIZE));
      end = mp_max(end, header.p_vaddr + header.p_memsz);
    }
  return end ? module->range.start + end - start : mp_range_end(module->range) + DEFAULT_BSS_SIZE;
}

// Moves to the module's next region of static data. Returns false if there is none.
static bool enter_next_region(struct static_scan *scan) {
  const struct process_image *image = scan->cache->image;
  const struct image_region *last =
      (const struct image_region *)image->regions.items + image->regions.count - 1;
  while (scan->region != last) {
    scan->region = scan->region ? scan->region + 1 : scan->module->first;
    const struct mp_range range = scan->region->range;
    if (range.start > mp_range_end(scan->module->range) ||
        (range.start == mp_range_end(scan->module->range) && scan->region->inode))
      return false;
    if (is_static_data(image, scan->region)) {
      scan->next = range.start;
      scan->end = mp_range_end(range);
      if (!scan->region->inode)
        scan->end = mp_min(scan->end, end_of_bss(scan->cache, scan->module));
      return true;
    }
  }
  return false;
}

bool static_scan_next(struct static_scan *scan) {
  do {
    while (scan->next < scan->end) {
      if (scan->next - scan->region->range.start == MOST_SCANNED_AT_AN_END)
        scan->next = mp_max(scan->next, mp_round_down(scan->end - MOST_SCANNED_AT_AN_END, 8));
      scan->address = scan->next;
      const uint64_t *word = scan->address % 8 ? NULL : cached_bytes(scan->cache, scan->address);
      scan->next = word ? scan->next + 8 : (scan->next | (CACHE_PAGE_SIZE - 1)) + 1;
      if (scan->next < scan->address)
        return false;
      if (word && *word) {
        scan->value = *word;
        return true;
      }
    }
  } while (enter_next_region(scan));
  return false;
}

bool is_writable_address(const struct process_image *image, uint64_t address) {
  const struct image_region *region = image_region_at(image, address);
  return region && region->is_writable;
}

bool module_name_has(const struct image_module *module, const char *text) {
  const char *slash = strrchr(module->path, '/');
  return strstr(slash ? slash : module->path, text);
}

int compare_first_words(const void *left, const void *right) {
  const uint64_t first = *(const uint64_t *)left, second = *(const uint64_t *)right;
  return (first > second) - (first < second);
}

// An allocator calls the C library but not the program, so a thread in the program's code is not
// inside an allocator that is a shared library.
static bool may_be_inside(const struct process_image *image, const struct image_module *module,
                          const struct mp_stopped_thread *thread) {
  return !image->program || image->program == module ||
         !mp_range_holds(image->program->range, thread->pc);
}

GArray *words_in_use(struct image_cache *cache, const struct image_module *module,
                     size_t stack_size, bool includes_waiting) {
  const struct process_image *image = cache->image;
  GArray *words = g_array_new(false, false, sizeof(uint64_t));
  FOR_EACH_THREAD(thread, image) {
    if ((thread->call >= 0 && !includes_waiting) || !may_be_inside(image, module, thread))
      continue;
    if (thread->general_count)
      g_array_append_vals(words, (const uint64_t *)image->registers->items + thread->first_register,
                          (guint)thread->general_count);
    for (size_t offset = 0; offset < stack_size; offset += sizeof(uint64_t)) {
      const uint64_t word = cached_word(cache, thread->sp + offset);
      g_array_append_val(words, word);
    }
  }
  g_array_sort(words, compare_first_words);
  return words;
}

bool points_into(const GArray *words, struct mp_range range) {
  size_t low = 0, high = words->len;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (g_array_index(words, uint64_t, middle) < range.start)
      low = middle + 1;
    else
      high = middle;
  }
  return low < words->len && mp_range_holds(range, g_array_index(words, uint64_t, low));
}

enum walk_status walk_each_module(const struct process_image *image,
                                  const struct walk_output *output,
                                  enum walk_status (*walk)(struct image_cache *cache,
                                                           const struct image_module *module,
                                                           const struct walk_output *output)) {
  struct image_cache *cache = image_cache_new(image);
  bool occurred[WALK_DONE + 1] = {false};
  FOR_EACH_MODULE(module, image) {
    const enum walk_status status = walk(cache, module, output);
    occurred[status] = true;
  }
  image_cache_free(cache);
  if (occurred[WALK_BUSY])
    return WALK_BUSY;
  if (occurred[WALK_DONE])
    return WALK_DONE;
  return occurred[WALK_UNKNOWN_VERSION] ? WALK_UNKNOWN_VERSION : WALK_ABSENT;
}
