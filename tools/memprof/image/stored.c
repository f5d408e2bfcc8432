#include "image/stored.h"

#include <string.h>
#include <unistd.h>

// Memory that is contiguous in the file too, or that is untouched or missing.
struct piece {
  struct mp_range range;
  uint64_t offset; // In the file, or one of these:
};
#define UNTOUCHED UINT64_MAX
#define MISSING (UINT64_MAX - 1)

// The index of the first piece that ends after `address`, or the number of pieces.
static size_t first_piece_after(const struct stored_image *stored, uint64_t address) {
  size_t low = 0;
  for (size_t high = stored->pieces->len; low < high;) {
    const size_t middle = (low + high) / 2;
    if (mp_range_end(g_array_index(stored->pieces, struct piece, middle).range) <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static const struct elf_file *binary_of(const struct stored_image *stored,
                                        const struct image_module *module) {
  return module ? g_hash_table_lookup(stored->binaries, (void *)module->range.start) : NULL;
}

// Reads from the binary of the module at `at`, up to the end of the region or the file.
static size_t read_binary(const struct stored_image *stored, uint64_t at, void *to, size_t size) {
  const struct mp_list *modules = &stored->image.modules;
  const struct image_region *region = image_region_at(&stored->image, at);
  const struct elf_file *binary =
      region && modules->count
          ? binary_of(stored, bsearch(&at, modules->items, modules->count,
                                      sizeof(struct image_module), compare_with_range))
          : NULL;
  size_t file_size = 0;
  const char *bytes = binary ? elf_rawfile(binary->elf, &file_size) : NULL;
  if (!bytes || region->offset > file_size)
    return 0;
  // The kernel fills the file's last page with zeros.
  const uint64_t offset = region->offset + (at - region->range.start);
  size = MIN(size, mp_range_end(region->range) - at);
  size = MIN(size, mp_excess(mp_round_up(file_size, MP_SMALLEST_PAGE_SIZE), offset));
  const size_t in_file = MIN(size, mp_excess(file_size, offset));
  if (in_file)
    memcpy(to, bytes + offset, in_file);
  memset((char *)to + in_file, 0, size - in_file);
  return size;
}

// Reads up to the end of one piece, or of the gap before it. Returns 0 if nothing can be read.
static size_t read_part(const struct stored_image *stored, uint64_t at, void *to, size_t size) {
  const size_t index = first_piece_after(stored, at);
  const struct piece *piece =
      index < stored->pieces->len ? &g_array_index(stored->pieces, struct piece, index) : NULL;
  if (!piece || piece->range.start > at)
    return read_binary(stored, at, to, piece ? MIN(size, piece->range.start - at) : size);
  size = MIN(size, mp_range_end(piece->range) - at);
  if (piece->offset == MISSING)
    return 0;
  if (piece->offset == UNTOUCHED) {
    memset(to, 0, size);
    return size;
  }
  const ssize_t got =
      pread(stored->descriptor, to, size, (off_t)(piece->offset + (at - piece->range.start)));
  return got < 0 ? 0 : (size_t)got;
}

static ssize_t read_memory(const struct process_image *image, uint64_t at, void *to, size_t size) {
  size_t done = 0;
  for (size_t part = 1; part && done < size; done += part)
    part = read_part((const struct stored_image *)image, at + done, (char *)to + done, size - done);
  return done || !size ? (ssize_t)done : -1;
}

static ssize_t refuse_write(const struct process_image *image, uint64_t at, const void *from,
                            size_t size) {
  (void)image, (void)at, (void)from, (void)size;
  return -1;
}

void stored_image_for_each_used(const struct stored_image *stored, struct mp_range range,
                                void (*visit)(void *context, struct mp_range pages),
                                void *context) {
  for (size_t index = first_piece_after(stored, range.start); index < stored->pieces->len;
       index++) {
    const struct piece piece = g_array_index(stored->pieces, struct piece, index);
    const uint64_t start = MAX(range.start, piece.range.start),
                   end = MIN(mp_range_end(range), mp_range_end(piece.range));
    if (start >= end)
      return;
    if (piece.offset < MISSING)
      visit(context, (struct mp_range){start, end - start});
  }
}

static bool for_each_used(const struct process_image *image, const struct mp_region *region,
                          mp_page_range_visitor *visit, void *context) {
  stored_image_for_each_used((const struct stored_image *)image, region->range, visit, context);
  return true;
}

struct page_count {
  const struct stored_image *stored;
  uint64_t bytes;
};

// Counts stored pages. Where zeros may stand for a page that was absent, such a page is left out.
static void count_pages(void *context, struct mp_range pages) {
  static const char zeros[MP_SMALLEST_PAGE_SIZE];
  struct page_count *count = context;
  if (!count->stored->has_absent_pages) {
    count->bytes += pages.size;
    return;
  }
  char page[sizeof zeros];
  for (uint64_t offset = 0; offset + sizeof page <= pages.size; offset += sizeof page)
    if (image_read(&count->stored->image, pages.start + offset, page, sizeof page) &&
        memcmp(page, zeros, sizeof page) != 0)
      count->bytes += sizeof page;
}

static uint64_t resident_bytes(const struct process_image *image, struct mp_range pages) {
  struct page_count count = {(const struct stored_image *)image, 0};
  stored_image_for_each_used(count.stored, pages, count_pages, &count);
  return count.bytes;
}

static bool list_regions(const struct process_image *image, struct mp_list *list) {
  const struct mp_list *details = &((const struct stored_image *)image)->details;
  const size_t size = sizeof(struct image_region_details);
  void *added = mp_list_add(list, details->count, size);
  return added && memcpy(added, details->items, details->count * size);
}

static void for_each_kernel_pointer(const struct process_image *image, image_pointer_visitor *visit,
                                    void *context) {
  const GArray *pointers = ((const struct stored_image *)image)->kernel_pointers;
  for (size_t index = 0; index < pointers->len; index++)
    visit(context, g_array_index(pointers, uintptr_t, index));
}

struct mp_range stored_image_libc(const struct stored_image *stored) {
  struct mp_range found = {0, 0};
  FOR_EACH_MODULE(module, &stored->image) {
    if (strstr(module->path, "/libc.so.6") || strstr(module->path, "/libc-2."))
      found = module->range;
  }
  return found;
}

const struct elf_file *stored_image_binary(const struct stored_image *stored,
                                           const struct image_module *module, uint64_t *bias) {
  const struct elf_file *binary = binary_of(stored, module);
  GElf_Phdr first;
  if (!binary || !elf_file_find_header(binary, PT_LOAD, &first))
    return NULL;
  *bias = module->range.start - (first.p_vaddr - first.p_offset);
  return binary;
}

void stored_image_open(struct stored_image *stored, int descriptor) {
  *stored = (struct stored_image){
      .image = {.read = read_memory,
                .write = refuse_write,
                .list_regions = list_regions,
                .for_each_used = for_each_used,
                .resident_bytes = resident_bytes,
                .for_each_kernel_pointer = for_each_kernel_pointer,
                .stopped = &stored->threads,
                .registers = &stored->registers},
      .kernel_pointers = g_array_new(FALSE, FALSE, sizeof(uintptr_t)),
      .missing = g_array_new(FALSE, FALSE, sizeof(struct mp_range)),
      .descriptor = descriptor,
      .pieces = g_array_new(FALSE, FALSE, sizeof(struct piece)),
      .binaries = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)elf_file_close)};
}

// Extends the last piece if the new one continues it.
void stored_image_add_data(struct stored_image *stored, struct mp_range range, uint64_t offset) {
  GArray *pieces = stored->pieces;
  struct piece *last = pieces->len ? &g_array_index(pieces, struct piece, pieces->len - 1) : NULL;
  if (last && mp_range_end(last->range) == range.start &&
      offset == last->offset + (last->offset < MISSING ? last->range.size : 0))
    last->range.size += range.size;
  else if (range.size)
    g_array_append_vals(pieces, &(struct piece){range, offset}, 1);
}

void stored_image_add_untouched(struct stored_image *stored, struct mp_range range) {
  stored_image_add_data(stored, range, UNTOUCHED);
}

// Memory below the last piece needs no piece of its own: it is unmapped, so it cannot be read.
void stored_image_add_missing(struct stored_image *stored, struct mp_range range,
                              enum missing_cause cause) {
  if (!range.size)
    return;
  if (first_piece_after(stored, range.start) == stored->pieces->len)
    stored_image_add_data(stored, range, MISSING);
  g_array_append_val(stored->missing, range);
  stored->missing_bytes[cause] += range.size;
}

// A process may have more modules than we may have descriptors.
void stored_image_add_binary(struct stored_image *stored, const struct image_module *module,
                             struct elf_file *binary) {
  if (!binary)
    return;
  elf_file_close_descriptors(binary);
  g_hash_table_insert(stored->binaries, (void *)module->range.start, binary);
}

void stored_image_close(struct stored_image *stored) {
  if (!stored->pieces)
    return;
  image_clear(&stored->image);
  mp_list_drop(&stored->threads);
  mp_list_drop(&stored->registers);
  mp_list_drop(&stored->details);
  g_array_unref(stored->kernel_pointers);
  g_array_unref(stored->missing);
  g_array_unref(stored->pieces);
  g_hash_table_unref(stored->binaries);
  *stored = (struct stored_image){0};
}
