#include "image/core_regions.h"

#include "base/bytes.h"
#include "resident/region_kinds.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { PAGE = MP_SMALLEST_PAGE_SIZE };

struct builder {
  struct core_image *core;
  const GArray *segments;
  uint64_t page_size;          // The process's.
  uint64_t stack, vdso;        // An address in each, or UINT64_MAX.
  struct stored_image dumped;  // Only what the file has, for reading headers meanwhile.
  GHashTable *inodes;          // A number for each path.
  struct module_header header; // Of the module whose regions are being added,
  const char *module_path;     // or NULL if there is none.
  struct mp_range hole, data;  // In the file: the last hole that was found, and the data after it.
  bool has_own_memory;         // The core was to have some private memory that has no file.
};

static struct mp_range between(uint64_t start, uint64_t end) {
  return (struct mp_range){start, mp_excess(end, start)};
}

// The pages that the loader maps from the file for one of the current module's segments.
static struct mp_range file_pages(const struct builder *builder, const Elf64_Phdr *load) {
  const uint64_t start = builder->header.bias + load->p_vaddr;
  return between(mp_round_down(start, builder->page_size),
                 mp_round_up(start + load->p_filesz, builder->page_size));
}

// Without the list of mapped files, finds the modules by their ELF headers. gcore's list is lost
// when the core is truncated, and the kernel writes none if it would be too long. The vDSO has one
// segment, and every other module has more.
static void infer_mappings(struct builder *builder) {
  for (size_t index = 0; index < builder->segments->len; index++) {
    const uint64_t start = g_array_index(builder->segments, struct core_segment, index).range.start;
    if (!module_header_read(&builder->header, &builder->dumped.image, start) ||
        builder->header.load_count < 2)
      continue;
    g_autofree char *name = g_strdup_printf("(module at %#lx)", start);
    for (size_t number = 0; number < builder->header.load_count; number++) {
      const Elf64_Phdr *load = &builder->header.loads[number];
      core_notes_add_mapping(
          &builder->core->notes,
          (struct core_mapping){file_pages(builder, load),
                                mp_round_down(load->p_offset, builder->page_size), name});
    }
  }
}

// The segment of the current module that `mapping` maps at `address`, or NULL.
static const Elf64_Phdr *load_at(const struct builder *builder, const struct core_mapping *mapping,
                                 uint64_t address) {
  if (!mapping || mapping->path != builder->module_path)
    return NULL;
  for (size_t index = builder->header.load_count; index--;)
    if (mp_range_holds(file_pages(builder, &builder->header.loads[index]), address))
      return &builder->header.loads[index];
  return NULL;
}

// Whether `range` is exactly the part of the current module's .bss that has no file. Many libraries
// never touch theirs. MADV_DONTDUMP on a variable would have split the mapping.
static bool is_whole_bss(const struct builder *builder, struct mp_range range) {
  if (!builder->module_path)
    return false;
  const Elf64_Phdr *last = &builder->header.loads[builder->header.load_count - 1];
  return range.start == mp_range_end(file_pages(builder, last)) &&
         mp_range_end(range) ==
             mp_round_up(builder->header.bias + last->p_vaddr + last->p_memsz, builder->page_size);
}

// The kernel gives these names to shared memory that has no file.
static bool is_shared_memory(const char *path) {
  return g_str_has_prefix(path, "/dev/zero (") || g_str_has_prefix(path, "/SYSV");
}

// Adds the region for a segment, a mapping of a file, or both.
static void add_region(struct builder *builder, struct mp_range range, uint32_t flags,
                       const struct core_mapping *mapping) {
  struct image_region region = {.range = range,
                                .is_executable = flags & PF_X,
                                .is_writable = flags & PF_W,
                                .path = mp_range_holds(range, builder->stack)  ? "[stack]"
                                        : mp_range_holds(range, builder->vdso) ? "[vdso]"
                                                                               : ""};
  if (mapping) {
    if (!g_hash_table_contains(builder->inodes, mapping->path))
      g_hash_table_insert(builder->inodes, (void *)mapping->path,
                          GUINT_TO_POINTER(g_hash_table_size(builder->inodes) + 1));
    region.inode = GPOINTER_TO_UINT(g_hash_table_lookup(builder->inodes, mapping->path));
    region.offset = mapping->offset + (range.start - mapping->range.start);
    region.path = mapping->path;
    region.is_shared = is_shared_memory(mapping->path);
  }
  image_add_region(&builder->core->stored.image, region);
}

// Makes the module that begins at `address` the current one, if there is one. Several segments of a
// small module may begin in the first page of its file.
static void enter_module(struct builder *builder, const struct core_mapping *mapping,
                         uint64_t address) {
  if (mapping && !mapping->offset && mapping->range.start == address &&
      !load_at(builder, mapping, address))
    builder->module_path = module_header_read(&builder->header, &builder->dumped.image, address)
                               ? mapping->path
                               : NULL;
}

// Finds the file's next data from `offset` on, and the hole before that, which may be empty.
static void find_data(struct builder *builder, uint64_t offset) {
  const off_t data = lseek(builder->core->descriptor, (off_t)offset, SEEK_DATA);
  const uint64_t start = data >= 0 ? (uint64_t)data : errno == ENXIO ? UINT64_MAX : offset;
  const off_t hole = data < 0 ? -1 : lseek(builder->core->descriptor, data, SEEK_HOLE);
  builder->hole = between(offset, start);
  builder->data = between(start, hole > data ? (uint64_t)hole : UINT64_MAX);
}

// Adds the memory that the file has for a segment. The kernel leaves a hole in the file for each
// untouched page. gcore does not align pages in the file, so a page counts if any of it is data.
// Returns the bytes that are no holes.
static uint64_t add_contents(struct builder *builder, const struct core_segment *segment) {
  uint64_t used = 0;
  for (uint64_t done = 0; done < segment->stored;) {
    const uint64_t offset = segment->offset + done, rest = segment->stored - done;
    if (!mp_range_holds(builder->hole, offset) && !mp_range_holds(builder->data, offset))
      find_data(builder, offset);
    const uint64_t blank = mp_round_down(MIN(rest, mp_excess(builder->data.start, offset)), PAGE),
                   end = mp_round_up(MIN(rest, mp_range_end(builder->data) - offset), PAGE);
    const uint64_t address = segment->range.start + done;
    stored_image_add_untouched(&builder->core->stored, (struct mp_range){address, blank});
    stored_image_add_data(&builder->core->stored, between(address + blank, address + end),
                          offset + blank);
    used += end - blank;
    done += end;
  }
  return used;
}

// Describes the last region for the leak scan, as /proc would have. The core has a file's pages
// only if they may have been changed, so all that it has counts as anonymous. gcore shows a guard
// page as read-only.
static void add_details(struct builder *builder, uint64_t used) {
  struct stored_image *stored = &builder->core->stored;
  const struct image_region *added =
      (const struct image_region *)stored->image.regions.items + stored->image.regions.count - 1;
  const bool is_accessible = added->inode || added->is_writable || added->is_executable;
  const bool is_constant =
      added->inode && (added->is_executable || !added->offset) && !added->is_writable;
  struct image_region_details *details = mp_list_add(&stored->details, 1, sizeof *details);
  if (!details)
    g_error("out of memory");
  details->region = (struct mp_region){.range = added->range,
                                       .offset = added->offset,
                                       .inode = added->inode,
                                       .resident = used,
                                       .anonymous = is_constant ? 0 : used,
                                       .is_accessible = is_accessible,
                                       .is_readable = is_accessible,
                                       .is_writable = added->is_writable,
                                       .is_executable = added->is_executable,
                                       .is_private = !added->is_shared};
  mp_text_pad(details->region.name, sizeof details->region.name, added->path);
  details->part = mp_region_usual_part(
      &details->region, stored->details.count > 1 ? &details[-1].region : &(struct mp_region){0});
  // The scan knows the thread descriptors of its own processor only. It takes other memory whole.
  if (details->part == MEMPROF_IN_STACKS && builder->core->notes.layout->machine != MP_ELF_MACHINE)
    details->part = MEMPROF_IN_OTHER;
}

// Whether the last region, which is writable and left out, is all that can be written of a load
// segment. A core leaves that out if it is unchanged. MADV_DONTDUMP would have split the mapping.
static bool is_whole_data(const struct builder *builder, const Elf64_Phdr *load) {
  const struct mp_list *regions = &builder->core->stored.image.regions;
  if (!load || regions->count < 2)
    return load;
  const struct image_region *last =
      (const struct image_region *)regions->items + regions->count - 1;
  const struct mp_range pages = file_pages(builder, load);
  return mp_range_end(last->range) >= mp_range_end(pages) &&
         !(last[-1].is_writable && mp_range_holds(pages, last[-1].range.start));
}

// Adds a segment's region and its memory. `mapping` is the file that it maps, or NULL.
static void add_segment(struct builder *builder, const struct core_segment *segment,
                        const struct core_mapping *mapping) {
  struct stored_image *stored = &builder->core->stored;
  const uint64_t start = segment->range.start, dumped = mp_round_down(segment->dumped, PAGE);
  const struct mp_range left_out = between(start + dumped, mp_range_end(segment->range));
  const bool is_writable = segment->flags & PF_W;
  enter_module(builder, mapping, start);
  add_region(builder, segment->range, segment->flags, mapping);
  builder->has_own_memory |= !mapping && is_writable && dumped;
  add_details(builder, add_contents(builder, segment));
  stored_image_add_missing(stored, between(start + segment->stored, start + dumped),
                           MISSING_TRUNCATED);
  if (!mapping && (!is_writable || is_whole_bss(builder, left_out)))
    stored_image_add_untouched(stored, left_out);
  else if (is_writable && !is_whole_data(builder, load_at(builder, mapping, start)))
    stored_image_add_missing(stored, left_out, MISSING_NOT_DUMPED);
}

// Adds a part of a mapped file for which gcore wrote no segment. Only a module's headers tell its
// permissions. Another file is taken as read-only, unless it is memory, as a deleted file often is.
static void add_unlisted(struct builder *builder, struct mp_range range,
                         const struct core_mapping *mapping) {
  enter_module(builder, mapping, range.start);
  const Elf64_Phdr *load = load_at(builder, mapping, range.start);
  const bool is_memory =
      mapping->path != builder->module_path && (g_str_has_prefix(mapping->path, "/dev/shm/") ||
                                                g_str_has_suffix(mapping->path, " (deleted)"));
  add_segment(builder,
              &(struct core_segment){.range = range,
                                     .flags = load        ? load->p_flags
                                              : is_memory ? PF_R | PF_W
                                                          : PF_R},
              mapping);
}

// Merges the segments and the mapped files, which are both in order of address.
static void add_regions(struct builder *builder) {
  const GArray *segments = builder->segments, *mappings = builder->core->notes.mappings;
  for (uint64_t at = 0, next_segment = 0, next_mapping = 0;;) {
    while (next_mapping < mappings->len &&
           mp_range_end(g_array_index(mappings, struct core_mapping, next_mapping).range) <= at)
      next_mapping++;
    const struct core_segment *segment =
        next_segment < segments->len ? &g_array_index(segments, struct core_segment, next_segment)
                                     : NULL;
    const struct core_mapping *mapping =
        next_mapping < mappings->len ? &g_array_index(mappings, struct core_mapping, next_mapping)
                                     : NULL;
    const uint64_t segment_start = segment ? segment->range.start : UINT64_MAX;
    if (mapping && MAX(at, mapping->range.start) < segment_start) {
      const uint64_t end = MIN(mp_range_end(mapping->range), segment_start);
      add_unlisted(builder, between(MAX(at, mapping->range.start), end), mapping);
      at = end;
    } else if (segment) {
      add_segment(builder, segment,
                  mapping && mp_range_holds(mapping->range, segment_start) ? mapping : NULL);
      at = mp_range_end(segment->range);
      next_segment++;
    } else {
      return;
    }
  }
}

// Lists as missing each part of a module's .bss that is in no region. Code needs no pointer to it.
static void find_hidden_globals(struct core_image *core) {
  const struct process_image *image = &core->stored.image;
  const struct image_region *end =
      (const struct image_region *)image->regions.items + image->regions.count;
  FOR_EACH_MODULE(module, image) {
    struct module_header header;
    if (!module_header_read(&header, image, module->range.start))
      continue;
    const Elf64_Phdr *last = &header.loads[header.load_count - 1];
    const uint64_t bss_end = mp_round_up(header.bias + last->p_vaddr + last->p_memsz, PAGE);
    const struct image_region *region = image_region_at(image, mp_range_end(module->range) - 1);
    for (; region && region < end && mp_range_end(region->range) < bss_end; region++)
      stored_image_add_missing(
          &core->stored,
          between(mp_range_end(region->range),
                  region + 1 < end ? MIN(region[1].range.start, bss_end) : bss_end),
          MISSING_NOT_DUMPED);
  }
}

// Lists as missing the stack of each thread whose stack pointer is in no region. After a stack
// overflow it is just below one.
static void find_hidden_stacks(struct core_image *core) {
  const GArray *threads = core->notes.threads;
  for (size_t index = 0; index < threads->len; index++) {
    const uint64_t page = mp_round_down(g_array_index(threads, struct core_thread, index).sp, PAGE);
    if (!image_region_at(&core->stored.image, page) &&
        !image_region_at(&core->stored.image, page + PAGE))
      stored_image_add_missing(&core->stored, (struct mp_range){page, PAGE}, MISSING_NOT_DUMPED);
  }
}

// AT_RANDOM points into the main thread's stack.
bool build_core_regions(struct core_image *core, const GArray *segments, GError **error) {
  const uint64_t page_size = core_auxiliary_value(&core->notes, AT_PAGESZ);
  g_autoptr(GHashTable) inodes = g_hash_table_new(NULL, NULL);
  struct builder builder = {
      .core = core,
      .segments = segments,
      .page_size = mp_is_power_of_two(page_size) ? MAX(page_size, PAGE) : PAGE,
      .stack = core_auxiliary_value(&core->notes, AT_RANDOM) ?: UINT64_MAX,
      .vdso = core_auxiliary_value(&core->notes, AT_SYSINFO_EHDR) ?: UINT64_MAX,
      .inodes = inodes};
  stored_image_open(&core->stored, core->descriptor);
  core->stored.has_absent_pages = true;
  stored_image_open(&builder.dumped, core->descriptor);
  for (size_t index = 0; index < segments->len; index++) {
    const struct core_segment *segment = &g_array_index(segments, struct core_segment, index);
    stored_image_add_data(&builder.dumped, (struct mp_range){segment->range.start, segment->stored},
                          segment->offset);
  }
  if (!core->notes.mappings->len)
    infer_mappings(&builder);
  add_regions(&builder);
  stored_image_close(&builder.dumped);
  image_find_modules(&core->stored.image, core_auxiliary_value(&core->notes, AT_ENTRY));
  if (core->is_from_debugger && !core->lacks_notes) {
    find_hidden_globals(core);
    find_hidden_stacks(core);
  }
  return builder.has_own_memory ||
         FAILURE(error, "was written without the heap and the stacks; set bit 0 of "
                        "/proc/PID/coredump_filter, and take another core");
}
