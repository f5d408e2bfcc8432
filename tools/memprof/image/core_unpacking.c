#include "image/core_unpacking.h"

#include "base/compiler.h"
#include "support/progress.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

// Unpacking this much takes minutes even if it is all zeros. The message quotes it.
#define SIZE_LIMIT ((uint64_t)1 << 40)
#define TOO_LARGE "unpacks to more than 1 TiB; unpack it with `zstd -d --sparse`"

enum { BUFFER_SIZE = MP_MIB, PAGE = MP_SMALLEST_PAGE_SIZE };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ZSTD_DCtx, ZSTD_freeDCtx)

// Whether the page at `at`, or as much of it as lies before `size`, is all zeros.
static bool is_blank(const char *bytes, size_t at, size_t size) {
  return !bytes[at] && !memcmp(bytes + at, bytes + at + 1, MIN(PAGE, size - at) - 1);
}

// Appends the buffer to the file, which has `*size` bytes, and empties it. Skips pages of zeros.
static bool flush(ZSTD_outBuffer *buffer, struct scratch_file *file, uint64_t *size,
                  GError **error) {
  const char *bytes = buffer->dst;
  if (!*size && (buffer->pos < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0))
    return FAILURE(error, "compressed with zstd, but does not begin with a core");
  if (*size + buffer->pos > SIZE_LIMIT)
    return FAILURE(error, TOO_LARGE);
  for (size_t start = 0, end; start < buffer->pos; start = end + PAGE) {
    for (end = start; end < buffer->pos && !is_blank(bytes, end, buffer->pos);)
      end = MIN(end + PAGE, buffer->pos);
    if (end > start && !scratch_file_write(file, *size + start, bytes + start, end - start, error))
      return false;
  }
  *size += buffer->pos;
  buffer->pos = 0;
  return true;
}

// The unpacked file needs at least the room of the packed one. How much more is not known.
bool unpack_core(int packed, struct scratch_file *unpacked, GError **error) {
  struct stat status = {0};
  fstat(packed, &status);
  if (!scratch_file_open(unpacked, (uint64_t)status.st_size, error))
    return false;
  g_autoptr(ZSTD_DCtx) stream = ZSTD_createDCtx();
  g_autofree char *from = g_malloc(BUFFER_SIZE), *to = g_malloc(BUFFER_SIZE);
  ZSTD_outBuffer output = {to, BUFFER_SIZE, 0};
  uint64_t size = 0;
  for (ssize_t got, done = 0; (got = pread(packed, from, BUFFER_SIZE, done)); done += got) {
    if (got < 0)
      return FAILURE(error, "%s", g_strerror(errno));
    const uint64_t declared = done ? 0 : ZSTD_getFrameContentSize(from, (size_t)got);
    if (declared > SIZE_LIMIT && declared < ZSTD_CONTENTSIZE_ERROR)
      return FAILURE(error, TOO_LARGE);
    ZSTD_inBuffer input = {from, (size_t)got, 0};
    // After it has filled the output, the decoder may have more without further input.
    for (bool is_full = false; is_full || input.pos < input.size;) {
      const size_t result = ZSTD_decompressStream(stream, &output, &input);
      if (ZSTD_isError(result))
        return FAILURE(error, "cannot be unpacked, at about byte %zu: %s", (size_t)done + input.pos,
                       ZSTD_getErrorName(result));
      is_full = output.pos == output.size;
      if (is_full && !flush(&output, unpacked, &size, error))
        return false;
      progress_show("unpacking the core's MiB", (size_t)done / MP_MIB,
                    (size_t)status.st_size / MP_MIB);
    }
  }
  return flush(&output, unpacked, &size, error) && scratch_file_extend(unpacked, size, error);
}
