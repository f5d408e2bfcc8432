#include "profile/contents.h"

#include "base/compiler.h"
#include "profile/raw_parts.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

bool begins_like_profile(const char *path) {
  gzFile file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? gzopen(path, "re") : NULL;
  uint64_t magic = 0;
  if (file) {
    gzfread(&magic, sizeof magic, 1, file);
    gzclose(file);
  }
  return magic == MEMPROF_RAW_MAGIC;
}

// Returns whether there were that many.
static bool read_more(gzFile file, GString *bytes, uint64_t wanted) {
  const size_t piece = 1 << 20;
  for (size_t got = 1; wanted && got; wanted -= got) {
    const size_t size = bytes->len;
    g_string_set_size(bytes, size + MIN(wanted, piece));
    got = gzfread(bytes->str + size, 1, bytes->len - size, file);
    g_string_truncate(bytes, size + got);
  }
  return !wanted;
}

static bool read_profiles(gzFile file, GString *bytes, GError **error) {
  for (struct memprof_raw_header header;;) {
    const size_t at = bytes->len;
    read_more(file, bytes, sizeof header);
    if (at && bytes->len == at)
      return true;
    if (!raw_header_check((struct byte_range){(const uint8_t *)bytes->str + at, bytes->len - at},
                          at, error))
      return false;
    memcpy(&header, bytes->str + at, sizeof header);
    if (header.total_size > UNPACKED_LIMIT - at)
      return FAILURE(error,
                     "a pipe or a compressed file may hold at most 2 GiB; give it as a plain file");
    if (!read_more(file, bytes, header.total_size - sizeof header))
      return true;
  }
}

static GBytes *unpack(int descriptor, GError **error) {
  gzFile file = gzdopen(descriptor, "r");
  g_autoptr(GString) bytes = g_string_new(NULL);
  g_autoptr(GError) failure = NULL;
  int code;
  read_profiles(file, bytes, &failure);
  gzerror(file, &code);
  if (code)
    SET_ERROR(error, "%s",
              code == Z_ERRNO       ? g_strerror(errno)
              : code == Z_BUF_ERROR ? "truncated: its compressed data ends early"
                                    : "corrupt: its compressed data is damaged");
  else if (failure)
    SET_ERROR(error, "%s", failure->message);
  gzclose(file);
  return code || failure ? NULL : g_string_free_to_bytes(g_steal_pointer(&bytes));
}

// The file that this thread has mapped last, while it is.
static __thread struct {
  const uint8_t *start, *end;
} latest;

static void unmap(void *file) {
  if ((const uint8_t *)g_mapped_file_get_contents(file) == latest.start)
    latest.start = latest.end = NULL;
  g_mapped_file_unref(file);
}

void contents_let_go(const uint8_t *start, const uint8_t *end) {
  const uintptr_t low = mp_round_down((uintptr_t)start, MP_PAGE_SIZE),
                  high = mp_round_down((uintptr_t)end, MP_PAGE_SIZE);
  if (latest.start && start >= latest.start && end <= latest.end && low < high)
    madvise((void *)low, high - low, MADV_DONTNEED);
}

// Mapping is safe against the runtime, which replaces a profile and never shortens it.
GBytes *read_contents(int descriptor, GError **error) {
  struct stat status;
  char start[2];
  if (fstat(descriptor, &status) || !S_ISREG(status.st_mode) || !status.st_size ||
      pread(descriptor, start, sizeof start, 0) != sizeof start ||
      !memcmp(start, "\x1f\x8b", sizeof start))
    return unpack(descriptor, error);
  GMappedFile *mapped = g_mapped_file_new_from_fd(descriptor, FALSE, error);
  close(descriptor);
  if (!mapped)
    return NULL;
  latest.start = (const uint8_t *)g_mapped_file_get_contents(mapped);
  latest.end = latest.start + g_mapped_file_get_length(mapped);
  return g_bytes_new_with_free_func(latest.start, g_mapped_file_get_length(mapped), unmap, mapped);
}
