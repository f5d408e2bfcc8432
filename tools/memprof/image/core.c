#include "image/core.h"

#include "image/core_regions.h"
#include "image/core_unpacking.h"
#include "support/low_memory.h"
#include "support/untrusted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Twice the vm.max_map_count of the distributions that raise it.
enum { SEGMENT_LIMIT = 1 << 21 };
// A thread has up to 12 KiB of notes, so this is room for 20,000 threads.
#define NOTES_LIMIT (256 * MP_MIB)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

static bool begins_with(int descriptor, const char *magic) {
  char bytes[8];
  const size_t size = strlen(magic);
  return pread(descriptor, bytes, size, 0) == (ssize_t)size && !memcmp(bytes, magic, size);
}

// Opens the file, and unpacks it if it is compressed.
static bool open_file(struct core_image *core, const char *path, GError **error) {
  struct stat status;
  if (stat(path, &status) || access(path, R_OK))
    return FAILURE(error, "%s", g_strerror(errno));
  if ((core->descriptor = open_untrusted_path(AT_FDCWD, path, NULL)) < 0)
    return FAILURE(error, "not a regular file");
  core->date = status.st_mtim;
  if (begins_with(core->descriptor, "\3757zXZ") || begins_with(core->descriptor, "\x04\"M\x18") ||
      begins_with(core->descriptor, "\x1f\x8b"))
    return FAILURE(error, "compressed with xz, lz4 or gzip; unpack it first, as with "
                          "`coredumpctl dump -o FILE`");
  if (!begins_with(core->descriptor, "\x28\xb5\x2f\xfd"))
    return true;
  struct scratch_file unpacked;
  const bool is_unpacked = unpack_core(core->descriptor, &unpacked, error);
  close(core->descriptor);
  core->descriptor = unpacked.descriptor;
  return is_unpacked;
}

// Reads the ELF header, and checks that this is a core that we can read.
static bool read_header(struct core_image *core, Elf64_Ehdr *header, GError **error) {
  const ssize_t size = pread(core->descriptor, header, sizeof *header, 0);
  if (!size)
    return FAILURE(error, "empty; `ulimit -c` or a full disk may have cut it");
  if (!begins_with(core->descriptor, ELFMAG))
    return FAILURE(error, "not a core file");
  if (size != sizeof *header)
    return FAILURE(error, "ends at byte %zd, inside the ELF header", size);
  if (header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_type != ET_CORE)
    return FAILURE(error, "a program or library, not a core file");
  if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
      !core_notes_init(&core->notes, header->e_machine))
    return FAILURE(error, "not from a 64-bit process on x86_64 or AArch64");
  core->is_from_debugger = header->e_shstrndx; // The kernel names no sections.
  return header->e_phentsize == sizeof(Elf64_Phdr) ||
         FAILURE(error, "corrupt: its program headers have %u bytes each", header->e_phentsize);
}

// Counts the segments, before libelf takes memory for each section. From 65,535 on, the counts are
// in the first section header, at the file's end. If that is cut off, the program headers reach up
// to the first contents: the kernel's notes, or gcore's first memory.
static bool count_segments(int descriptor, const Elf64_Ehdr *header, uint64_t *count,
                           GError **error) {
  Elf64_Shdr counts = {0};
  Elf64_Phdr first[2];
  const bool has_counts = header->e_shoff && pread(descriptor, &counts, sizeof counts,
                                                   (off_t)header->e_shoff) == sizeof counts;
  *count = header->e_phnum;
  if (*count == PN_XNUM && has_counts)
    *count = counts.sh_info;
  else if (*count == PN_XNUM &&
           pread(descriptor, first, sizeof first, (off_t)header->e_phoff) == sizeof first)
    *count = (MIN(first[0].p_offset, first[1].p_offset) - header->e_phoff) / sizeof *first;
  return MAX(*count, counts.sh_size) <= SEGMENT_LIMIT ||
         FAILURE(error, "has more than %d segments, which is the limit", SEGMENT_LIMIT);
}

// Parses as much of a PT_NOTE segment as the file has.
static void read_notes(struct core_image *core, Elf *elf, const Elf64_Phdr *segment,
                       uint64_t size) {
  Elf_Data *notes =
      size ? elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, size, ELF_T_NHDR) : NULL;
  core->lacks_notes |= !notes || !core_notes_parse(&core->notes, notes) || size < segment->p_filesz;
}

static int compare_segments(const void *left, const void *right) {
  const uint64_t first = ((const struct core_segment *)left)->range.start,
                 second = ((const struct core_segment *)right)->range.start;
  return (first > second) - (first < second);
}

// Sorts the segments, since the kernel may write them in order of size, and checks them.
static bool check_segments(GArray *segments, uint64_t file_size, GError **error) {
  g_array_sort(segments, compare_segments);
  uint64_t end = 0, stored = 0;
  for (size_t index = 0; index < segments->len; index++) {
    const struct core_segment *segment = &g_array_index(segments, struct core_segment, index);
    // Segments that shared their contents would make a small file take very long to scan.
    if (segment->range.start < end || mp_range_end(segment->range) < segment->range.start ||
        (segment->range.start | segment->range.size) % MP_SMALLEST_PAGE_SIZE ||
        segment->dumped > segment->range.size || (stored += segment->stored) > file_size)
      return FAILURE(error, "corrupt: the segment at %#lx overlaps another or has a wrong size",
                     segment->range.start);
    end = mp_range_end(segment->range);
  }
  return segments->len || FAILURE(error, "has no memory in it");
}

// Reads the notes, and lists the memory in `segments`.
static bool read_segments(struct core_image *core, GArray *segments, GError **error) {
  Elf64_Ehdr header;
  uint64_t count, notes_size = 0;
  if (!read_header(core, &header, error) ||
      !count_segments(core->descriptor, &header, &count, error))
    return false;
  const uint64_t file_size = (uint64_t)MAX(0, lseek(core->descriptor, 0, SEEK_END));
  if (count * sizeof(Elf64_Phdr) > mp_excess(file_size, header.e_phoff))
    return FAILURE(error, "ends at byte %lu, inside the list of segments", file_size);
  elf_version(EV_CURRENT);
  g_autoptr(Elf) elf = elf_begin(core->descriptor, ELF_C_READ, NULL);
  const Elf_Data *table = elf ? elf_getdata_rawchunk(elf, (int64_t)header.e_phoff,
                                                     count * sizeof(Elf64_Phdr), ELF_T_PHDR)
                              : NULL;
  if (!table)
    return FAILURE(error, "corrupt: %s", elf_errmsg(-1));
  for (size_t index = 0; index < count; index++) {
    const Elf64_Phdr *segment = (const Elf64_Phdr *)table->d_buf + index;
    const uint64_t size = MIN(segment->p_filesz, mp_excess(file_size, segment->p_offset));
    core->is_truncated |= size < segment->p_filesz;
    if (segment->p_type == PT_NOTE) {
      if ((notes_size += size) > MIN(NOTES_LIMIT, file_size))
        return FAILURE(error, "its notes overlap, or have more than the limit of 256 MiB");
      read_notes(core, elf, segment, size);
    } else if (segment->p_type == PT_LOAD && segment->p_memsz) {
      const struct core_segment added = {{segment->p_vaddr, segment->p_memsz},
                                         segment->p_offset,
                                         segment->p_filesz,
                                         mp_round_down(size, MP_SMALLEST_PAGE_SIZE),
                                         segment->p_flags};
      g_array_append_val(segments, added);
    }
  }
  core->lacks_notes |= !core->notes.threads->len;
  return check_segments(segments, file_size, error);
}

// Lists the threads as protocol/scan_stop.h would. A thread in a system call in libc has nothing
// below its stack pointer, and nothing in the registers that a call may overwrite.
static void add_threads(struct core_image *core) {
  const struct core_notes *notes = &core->notes;
  const struct core_layout *layout = notes->layout;
  struct stored_image *stored = &core->stored;
  const struct mp_range libc = stored_image_libc(stored);
  for (size_t index = 0; index < notes->threads->len; index++) {
    const struct core_thread *thread = &g_array_index(notes->threads, struct core_thread, index);
    const bool is_waiting = thread->call >= 0 && mp_range_holds(libc, thread->pc);
    const size_t count =
        is_waiting && !layout->calls_keep_vectors ? layout->register_count : thread->register_count;
    MP_LIST_APPEND(&stored->threads, struct mp_stopped_thread, .id = thread->id,
                   .pointer = thread->thread_pointer,
                   .stack_in_use = thread->sp - (is_waiting ? 0 : layout->red_zone),
                   .first_register = stored->registers.count, .register_count = count,
                   .general_count = layout->register_count, .sp = thread->sp, .pc = thread->pc,
                   .call = thread->call);
    uint64_t *words = mp_list_add(&stored->registers, count, sizeof *words);
    if (!words || stored->threads.has_failed)
      g_error("out of memory");
    memcpy(words, &g_array_index(notes->registers, uint64_t, thread->first_register),
           count * sizeof *words);
  }
  stored->unknown_threads = core->lacks_notes;
}

// Returns the address of argv in the main thread's stack, or 0. The kernel puts argc, argv, envp
// and the auxiliary vector there in this order, just below the bytes at AT_RANDOM.
static uint64_t find_arguments(const struct core_image *core) {
  enum { SEARCHED_WORDS = 4096 }; // Enough for as many arguments and variables.
  const GArray *vector = core->notes.auxiliary;
  const struct process_image *image = &core->stored.image;
  const uint64_t end = core_auxiliary_value(&core->notes, AT_RANDOM);
  const struct image_region *stack = image_region_at(image, end);
  if (!stack || vector->len < 2)
    return 0;
  uint64_t words[SEARCHED_WORDS];
  const uint64_t start =
      MAX(stack->range.start, mp_round_down(mp_excess(end, sizeof words), sizeof *words));
  const size_t count = image_read_words(image, start, words, (end - start) / sizeof *words);
  // The first two entries tell the vector. A copy of it may lie lower, so search downwards.
  size_t index = mp_excess(count, 4);
  while (index && memcmp(words + index, vector->data, 2 * sizeof(Elf64_auxv_t)) != 0)
    index--;
  while (index--)
    if (words[index] && words[index] < SEARCHED_WORDS)
      return start + (index + 1) * sizeof *words;
  return 0;
}

// The notes have at most 80 bytes of the command line, and from gcore only its first word.
static char *read_command(const struct core_image *core) {
  const struct process_image *image = &core->stored.image;
  GString *command = g_string_new(NULL);
  uint64_t argument;
  for (uint64_t at = find_arguments(core);
       at && command->len < PATH_MAX && image_read(image, at, &argument, sizeof argument) &&
       argument;
       at += sizeof argument) {
    char text[PATH_MAX] = "";
    image->read(image, argument, text, sizeof text - 1);
    g_string_append_printf(command, "%s ", text);
  }
  if (!*g_strchomp(command->str))
    g_string_assign(command, core->notes.command);
  return g_string_free(command, FALSE);
}

bool core_image_open(struct core_image *core, const char *path, const struct search_places *places,
                     GError **error) {
  g_autoptr(GArray) segments = g_array_new(FALSE, FALSE, sizeof(struct core_segment));
  *core = (struct core_image){.descriptor = -1};
  if (!prepare_for_low_memory(error) || !open_file(core, path, error) ||
      !read_segments(core, segments, error) || !build_core_regions(core, segments, error))
    g_prefix_error(error, "%s: ", path);
  else
    core->modules = find_core_binaries(&core->stored, places, core->date, error);
  if (!core->modules) {
    core_image_close(core);
    return false;
  }
  add_threads(core);
  core->command = read_command(core);
  return true;
}

void core_image_close(struct core_image *core) {
  stored_image_close(&core->stored);
  core_notes_clear(&core->notes);
  g_clear_pointer(&core->command, g_free);
  g_clear_pointer(&core->modules, g_array_unref);
  if (core->descriptor >= 0)
    close(core->descriptor);
  core->descriptor = -1;
}
