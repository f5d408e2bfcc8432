#include "loader/loadable.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/mapping.h"
#include "os/system_call.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRELOAD_VARIABLE "LD_PRELOAD"

enum {
  SCRIPT_LINE_SIZE = 256, // The kernel reads no more of a #! line.
  SCRIPT_DEPTH = 5,       // The kernel follows no longer chain of interpreters.
  // From 2.33 on, the loader contains "release version 2.N".
  FIRST_GLIBC_WITH_BANNER = 33,
};

// In this file, a glibc version is the N of 2.N, and 0 stands for any other C library.

struct file {
  const char *bytes; // NULL if it could not be read.
  size_t size;
  long error;
};

// Opening a FIFO or a device would have effects, so the type is checked first.
static struct file map_file(int folder, const char *path) {
  struct stat status = {.st_mode = 0};
  long result = MP_SYSTEM(newfstatat, folder, path, &status, AT_EMPTY_PATH);
  if (result || !S_ISREG(status.st_mode) || !status.st_size)
    return (struct file){.error = result};
  char link[32] = ""; // `folder` may be an O_PATH descriptor, which cannot be mapped.
  if (!*path && mp_append(link, sizeof link, "/proc/self/fd/%d", folder) &&
      !MP_SYSTEM(faccessat, AT_FDCWD, link, F_OK))
    path = link;
  const long descriptor =
      *path ? MP_SYSTEM(openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : folder;
  if (descriptor < 0)
    return (struct file){.error = descriptor};
  result = MP_SYSTEM(mmap, NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (*path)
    MP_SYSTEM(close, descriptor);
  return mp_system_failed(result) ? (struct file){.error = result}
                                  : (struct file){(char *)result, (size_t)status.st_size, 0};
}

static void unmap_file(struct file file) {
  if (file.bytes)
    MP_SYSTEM(munmap, file.bytes, file.size);
}

static bool holds(struct file file, uint64_t offset, uint64_t size) {
  return offset <= file.size && size <= file.size - offset;
}

static bool copy_from(struct file file, uint64_t offset, void *to, size_t size) {
  return holds(file, offset, size) && mp_move(to, file.bytes + offset, size);
}

static bool read_native_header(struct file file, Elf64_Ehdr *header) {
  return copy_from(file, 0, header, sizeof *header) &&
         mp_bytes_equal(header->e_ident, ELFMAG, SELFMAG) &&
         header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == MP_ELF_MACHINE;
}

static unsigned highest_number_after(const char *prefix, const char *text, size_t size) {
  const size_t length = mp_text_length(prefix);
  unsigned highest = 0;
  for (size_t at = 0; at + length < size; at++) {
    if (text[at] != *prefix || !mp_bytes_equal(text + at, prefix, length))
      continue;
    unsigned number = 0;
    for (size_t digit = at + length; digit < size && text[digit] >= '0' && text[digit] <= '9';
         digit++)
      number = 10 * number + (unsigned)(text[digit] - '0');
    highest = (unsigned)mp_max(highest, number);
  }
  return highest;
}

// The newest symbol version of glibc that a shared object defines or needs.
static unsigned newest_symbol_version(struct file file) {
  Elf64_Ehdr header;
  Elf64_Shdr section;
  if (!read_native_header(file, &header))
    return 0;
  for (size_t index = 0;
       index < header.e_shnum &&
       copy_from(file, header.e_shoff + index * sizeof section, &section, sizeof section);
       index++)
    if (section.sh_type == SHT_STRTAB && section.sh_flags & SHF_ALLOC &&
        holds(file, section.sh_offset, section.sh_size))
      return highest_number_after("GLIBC_2.", file.bytes + section.sh_offset, section.sh_size);
  return 0;
}

// Before 2.34 the loader's usual name is a link to ld-2.N.so.
static unsigned version_in_name(const char *path) {
  char link[SCRIPT_LINE_SIZE];
  const long size = MP_SYSTEM(readlinkat, AT_FDCWD, path, link, sizeof link);
  return size > 0 ? highest_number_after("ld-2.", link, (size_t)size)
                  : highest_number_after("ld-2.", path, mp_text_length(path));
}

// Whether the file is the loader of a glibc of at least version `needed`. A loader defines only
// some of its release's symbol versions, so those give just a lower bound.
static bool is_glibc_loader(struct file file, const char *path, unsigned needed) {
  const unsigned least = newest_symbol_version(file);
  return least &&
         (least >= needed || (highest_number_after("release version 2.", file.bytes, file.size)
                                  ?: version_in_name(path)
                                     ?: FIRST_GLIBC_WITH_BANNER - 1) >= needed);
}

static bool elf_can_load(struct file file, const char *path, unsigned needed) {
  Elf64_Ehdr header;
  Elf64_Phdr segment;
  if (!read_native_header(file, &header))
    return false;
  for (size_t index = 0;
       index < header.e_phnum &&
       copy_from(file, header.e_phoff + index * sizeof segment, &segment, sizeof segment);
       index++) {
    if (segment.p_type != PT_INTERP)
      continue;
    if (!segment.p_filesz || !holds(file, segment.p_offset, segment.p_filesz) ||
        file.bytes[segment.p_offset + segment.p_filesz - 1])
      return false;
    const char *loader_path = file.bytes + segment.p_offset;
    const struct file loader = map_file(AT_FDCWD, loader_path);
    const bool can_load =
        loader.bytes ? is_glibc_loader(loader, loader_path, needed) : loader.error != -EACCES;
    unmap_file(loader);
    return can_load;
  }
  return is_glibc_loader(file, path, needed); // A static program, or a loader that is run by name.
}

// Finds the interpreter of a file that is not ELF. A file without #! is run by the shell.
static void read_interpreter(struct file file, char name[SCRIPT_LINE_SIZE]) {
  static const char shell[] = "/bin/sh";
  const size_t end = mp_min(file.size, SCRIPT_LINE_SIZE);
  if (end < 2 || !mp_bytes_equal(file.bytes, "#!", 2)) {
    mp_move(name, shell, sizeof shell);
    return;
  }
  size_t at = 2;
  while (at < end && (file.bytes[at] == ' ' || file.bytes[at] == '\t'))
    at++;
  while (at < end && !*mp_text_find(" \t\n", file.bytes[at]))
    *name++ = file.bytes[at++];
  *name = '\0';
}

// A program that is executable but unreadable could be of any kind, so the answer is no. If the
// program does not exist, or no descriptor is free, the answer is yes and the environment stays as
// it is.
static bool program_can_load(int folder, const char *path, unsigned needed) {
  char interpreter[SCRIPT_LINE_SIZE];
  for (int depth = 0; depth <= SCRIPT_DEPTH; depth++, folder = AT_FDCWD, path = interpreter) {
    const struct file file = map_file(folder, path);
    if (!file.bytes)
      return file.error != -EACCES;
    const bool is_elf = file.size >= SELFMAG && mp_bytes_equal(file.bytes, ELFMAG, SELFMAG);
    const bool can_load = is_elf && elf_can_load(file, path, needed);
    if (!is_elf)
      read_interpreter(file, interpreter);
    unmap_file(file);
    if (is_elf)
      return can_load;
  }
  return true;
}

// Checks the file that execvp() would run.
static bool searched_program_can_load(int base, const char *name, unsigned needed) {
  char *const *variable = mp_environment_find(environ, "PATH");
  const size_t name_size = mp_text_length(name) + 1;
  for (const char *folder = variable ? *variable + sizeof "PATH" : "/bin:/usr/bin", *end;;
       folder = end + 1) {
    end = mp_text_find(folder, ':');
    const size_t length = (size_t)(end - folder);
    if (length + name_size < PATH_MAX) {
      char path[length + 1 + name_size];
      struct stat status = {.st_mode = 0};
      mp_move(path, folder, length);
      path[length] = '/';
      mp_move(path + length + (length != 0), name, name_size);
      if (!MP_SYSTEM(newfstatat, base, path, &status, 0) && S_ISREG(status.st_mode) &&
          MP_SYSTEM(faccessat, base, path, X_OK) != -EACCES)
        return program_can_load(base, path, needed);
    }
    if (!*end)
      return true;
  }
}

// faccessat() checks with the rights that remain after an exec. `library` is not zero-terminated.
static bool can_load(struct mp_exec_target target, const char *library, size_t length) {
  char path[length + 1];
  mp_move(path, library, length);
  path[length] = '\0';
  const bool is_plain_path = *mp_text_find(path, '/') && !*mp_text_find(path, '$');
  const long error = is_plain_path ? MP_SYSTEM(faccessat, AT_FDCWD, path, R_OK) : 0;
  if (error == -ENOENT || error == -EACCES || error == -ENOTDIR)
    return false;
  const struct file file = is_plain_path ? map_file(AT_FDCWD, path) : (struct file){NULL, 0, 0};
  const unsigned needed = newest_symbol_version(file) ?: __GLIBC_MINOR__;
  unmap_file(file);
  return target.is_searched && !*mp_text_find(target.path, '/')
             ? searched_program_can_load(target.folder, target.path, needed)
             : program_can_load(target.folder, target.path, needed);
}

static const char *value_in(const char *entry, const char *name) {
  const char *rest = mp_text_after(entry, name);
  return rest && *rest == '=' ? rest + 1 : NULL;
}

char *const *mp_environment_find(char *const *variables, const char *name) {
  char *const *found = NULL;
  for (; variables && *variables; variables++)
    found = value_in(*variables, name) ? variables : found;
  return found;
}

static size_t item_length(const char *item) {
  return mp_min((size_t)(mp_text_find(item, ':') - item), (size_t)(mp_text_find(item, ' ') - item));
}

static const char *next_item(const char *item) {
  item += item_length(item);
  return item + (*item != '\0');
}

// Whether the item is a path whose last component is `name`.
static bool is_named(const char *item, const char *name) {
  const size_t length = item_length(item), name_length = mp_text_length(name);
  return length >= name_length && length < PATH_MAX &&
         (length == name_length || item[length - name_length - 1] == '/') &&
         mp_bytes_equal(item + length - name_length, name, name_length);
}

static const char *find_runtime(char *const *variables) {
  char *const *entry = mp_environment_find(variables, PRELOAD_VARIABLE);
  for (const char *item = entry ? *entry + sizeof PRELOAD_VARIABLE : ""; *item;
       item = next_item(item))
    if (is_named(item, MP_PRELOAD_LIBRARY))
      return item;
  return NULL;
}

bool mp_environment_has_preload(char *const *variables) { return find_runtime(variables); }

static size_t list_size(char *const *variables) {
  size_t count = 1;
  while (*variables++)
    count++;
  return count * sizeof *variables;
}

static bool is_valid(const void *pointer) {
  return mp_is_readable(mp_round_down((uintptr_t)pointer, sizeof(uint64_t)));
}

// A bad pointer is left for the kernel to refuse.
size_t mp_preload_removal_size(struct mp_exec_target target, char *const *variables) {
  const char *library =
      is_valid(variables) && is_valid(target.path) ? find_runtime(variables) : NULL;
  if (!library || can_load(target, library, item_length(library)))
    return 0;
  return list_size(variables) + mp_text_length(*mp_environment_find(variables, PRELOAD_VARIABLE)) +
         1;
}

void mp_preload_list_without(char *to, const char *list, const char *name) {
  char *end = to;
  for (const char *item = list; *item; item = next_item(item)) {
    const size_t length = item_length(item);
    if (!length || is_named(item, name))
      continue;
    if (end > to)
      *end++ = ':';
    end = (char *)mp_move(end, item, length) + length;
  }
  *end = '\0';
}

char **mp_preload_remove(char *const *variables, void *room) {
  const char *old = *mp_environment_find(variables, PRELOAD_VARIABLE);
  char *new = mp_move((char *)room + list_size(variables), old, sizeof PRELOAD_VARIABLE);
  char *const first = new + sizeof PRELOAD_VARIABLE;
  mp_preload_list_without(first, old + sizeof PRELOAD_VARIABLE, MP_PRELOAD_LIBRARY);
  char **copy = room;
  for (; *variables; variables++)
    if (!value_in(*variables, PRELOAD_VARIABLE))
      *copy++ = *variables;
    else if (*variables == old && *first)
      *copy++ = new;
  *copy = NULL;
  return room;
}
