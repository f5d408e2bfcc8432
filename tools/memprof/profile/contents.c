#include "profile/contents.h"

#include "base/compiler.h"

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

// Appends up to `wanted` bytes. Returns whether the file had that many.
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

// The bytes of this thread's current pass, if they are a mapped file.
static __thread struct byte_range mapped;

struct byte_range contents_begin_pass(struct contents contents) {
  struct byte_range bytes;
  bytes.start = g_bytes_get_data(contents.bytes, &bytes.size);
  mapped = contents.is_mapped ? bytes : (struct byte_range){NULL, 0};
  return bytes;
}

void contents_end_pass(void) {
  if (mapped.size)
    madvise((void *)mapped.start, mapped.size, MADV_DONTNEED);
  mapped.size = 0;
}

void contents_evict(const uint8_t *start, const uint8_t *end) {
  const uintptr_t low = mp_round_down((uintptr_t)start, MP_PAGE_SIZE),
                  high = mp_round_down((uintptr_t)end, MP_PAGE_SIZE);
  if (mapped.size && start >= mapped.start && end <= mapped.start + mapped.size && low < high)
    madvise((void *)low, high - low, MADV_DONTNEED);
}

// Mapping is safe against the runtime, which replaces a profile and never shortens it.
struct contents read_contents(int descriptor, GError **error) {
  struct stat status;
  char start[2];
  if (fstat(descriptor, &status) || !S_ISREG(status.st_mode) || !status.st_size ||
      pread(descriptor, start, sizeof start, 0) != sizeof start ||
      !memcmp(start, "\x1f\x8b", sizeof start))
    return (struct contents){unpack(descriptor, error), false};
  g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(descriptor, FALSE, error);
  close(descriptor);
  return (struct contents){file ? g_mapped_file_get_bytes(file) : NULL, true};
}
