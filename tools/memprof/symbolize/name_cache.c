#include "symbolize/name_cache.h"

#include "symbolize/sections.h"

#include <dirent.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// An entry has a profile's chunks of names, for one segment, and then a checksum.
enum { ENTRY_LIMIT = 32, ENTRY_SIZE_LIMIT = 1 << 20, KEY_LENGTH = 64 };

static bool is_own(int file, struct stat *status) {
  return !fstat(file, status) && status->st_uid == geteuid();
}

static bool is_private(int file, struct stat *status) {
  return is_own(file, status) && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

// Opens a folder inside `parent`, and closes that. Makes it first unless `mode` is 0, but never
// in another user's folder, as under sudo with that user's HOME. Returns -1 on failure.
static int descend(int parent, const char *name, int flags, mode_t mode) {
  if (parent < 0)
    return -1;
  if (mode && is_own(parent, &(struct stat){0}))
    mkdirat(parent, name, mode);
  const int folder = openat(parent, name, flags | O_DIRECTORY | O_CLOEXEC);
  close(parent);
  return folder;
}

// Returns -1 unless the cache's folder is there and private. In another user's home, `.cache` is
// not followed if it is a link, since that user would choose where we write.
static int open_folder(bool makes) {
  if (!g_path_is_absolute(g_get_user_cache_dir()))
    return -1;
  g_autofree char *path = g_canonicalize_filename(g_get_user_cache_dir(), NULL),
                  *home = g_path_get_dirname(path), *base = g_path_get_basename(path);
  struct stat status;
  int folder = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
  const bool may_follow =
      folder >= 0 && !fstat(folder, &status) && (status.st_uid == geteuid() || !status.st_uid);
  folder = descend(folder, base, O_PATH | (may_follow ? 0 : O_NOFOLLOW), makes ? 0755 : 0);
  folder = descend(folder, "memprof", O_PATH | O_NOFOLLOW, makes ? 0755 : 0);
  folder = descend(folder, "names", O_RDONLY | O_NOFOLLOW, makes ? S_IRWXU : 0);
  if (folder < 0 || is_private(folder, &(struct stat){0}))
    return folder;
  close(folder);
  return -1;
}

// No program can set a file's ctime, so this changes with its contents.
static void add_stamp(GString *text, const struct stat *status) {
  g_string_append_printf(text, " %lx %lx %lx %lx.%lx", status->st_dev, status->st_ino,
                         status->st_size, status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

// The build id alone would not do, since any file can claim it.
static char *key_of(const struct located *located) {
  struct stat tool, binary, debug;
  if (stat("/proc/self/exe", &tool) || fstat(located->binary->descriptor, &binary) ||
      fstat((located->debug ?: located->binary)->descriptor, &debug))
    return NULL;
  g_autoptr(GString) text = g_string_new(located->binary->build_id);
  add_stamp(text, &tool);
  add_stamp(text, &binary);
  add_stamp(text, &debug);
  return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, -1);
}

char *name_cache_key(const struct located *located) {
  GElf_Shdr header;
  Elf *elf = (located->debug ?: located->binary)->elf;
  return *located->binary->build_id &&
                 gelf_getshdr(section_named(elf, NULL, ".debug_info"), &header) &&
                 header.sh_flags & SHF_COMPRESSED
             ? key_of(located)
             : NULL;
}

// It covers the key too, so that an entry is void under another name.
static uint32_t checksum_of(const char *key, const uint8_t *bytes, size_t size) {
  return libdeflate_crc32(libdeflate_crc32(0, key, KEY_LENGTH), bytes, size);
}

// Returns the chunks of an entry, and their size. NULL if the file is not a sound entry.
static uint8_t *read_entry(int file, const char *key, size_t *size) {
  struct stat status;
  uint32_t checksum;
  if (!is_private(file, &status) || status.st_size < (off_t)sizeof checksum ||
      status.st_size > ENTRY_SIZE_LIMIT)
    return NULL;
  g_autofree uint8_t *bytes = g_malloc((size_t)status.st_size);
  if (read(file, bytes, (size_t)status.st_size) != status.st_size)
    return NULL;
  *size = (size_t)status.st_size - sizeof checksum;
  memcpy(&checksum, bytes + *size, sizeof checksum);
  return checksum == checksum_of(key, bytes, *size) ? g_steal_pointer(&bytes) : NULL;
}

void name_cache_load(const char *key, GHashTable *table, const struct module *module) {
  const int folder = open_folder(false);
  if (folder < 0)
    return;
  const int file = openat(folder, key, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  close(folder);
  if (file < 0)
    return;
  size_t size = 0;
  g_autofree uint8_t *chunks = read_entry(file, key, &size);
  close(file);
  struct raw_parts parts = {.segments.count = 1};
  if (chunks && !(raw_chunks_find((struct byte_range){chunks, size}, &parts, NULL) &&
                  symbol_table_read(table, &parts, &module, NULL)))
    g_hash_table_remove(table, module->identity);
}

// Counts the entries, with any temporary files that killed writers have left, and copies the name
// of the oldest.
static size_t find_oldest(int folder, DIR *listing, char name[NAME_MAX + 1]) {
  size_t count = 0;
  struct stat status;
  time_t oldest = 0;
  rewinddir(listing);
  for (const struct dirent *entry; (entry = readdir(listing));) {
    if (strspn(entry->d_name, "0123456789abcdef") != KEY_LENGTH ||
        fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
      continue;
    if (!count++ || status.st_mtime < oldest) {
      oldest = status.st_mtime;
      g_strlcpy(name, entry->d_name, NAME_MAX + 1);
    }
  }
  return count;
}

// Removes the oldest entries until there is room for one more. Returns false if it cannot.
static bool make_room(int folder, DIR *listing) {
  char name[NAME_MAX + 1];
  while (find_oldest(folder, listing, name) >= ENTRY_LIMIT)
    if (unlinkat(folder, name, 0))
      return false;
  return true;
}

static void write_entry(int folder, const char *key, const GByteArray *entry) {
  g_autofree char *temporary = g_strdup_printf("%s.%x", key, g_random_int());
  const int file =
      openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0)
    return;
  const bool is_written = write(file, entry->data, entry->len) == (ssize_t)entry->len;
  if (close(file) || !is_written || renameat(folder, temporary, folder, key))
    unlinkat(folder, temporary, 0);
}

// Writing past RLIMIT_FSIZE would raise SIGXFSZ.
static bool is_small_enough(size_t size) {
  struct rlimit limit;
  return size <= ENTRY_SIZE_LIMIT && !getrlimit(RLIMIT_FSIZE, &limit) && size <= limit.rlim_cur;
}

void name_cache_store(const char *key, GHashTable *table, const struct module *module,
                      const struct located *located) {
  g_autofree char *present_key = key_of(located);
  const int folder = g_strcmp0(key, present_key) ? -1 : open_folder(true);
  if (folder < 0)
    return;
  g_autoptr(GArray) keys = symbol_table_keys(table, module, MEMPROF_NAMED_BY_DWARF);
  g_autoptr(GByteArray) entry = symbol_table_write(table, &module, (const GArray *[]){keys}, 1);
  const uint32_t checksum = checksum_of(key, entry->data, entry->len);
  g_byte_array_append(entry, (const uint8_t *)&checksum, sizeof checksum);
  DIR *listing = fdopendir(folder);
  if (listing && is_small_enough(entry->len) && make_room(folder, listing))
    write_entry(folder, key, entry);
  if (listing)
    closedir(listing);
  else
    close(folder);
}
