#include "support/compression.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

static ssize_t write_piece(void *file, const char *bytes, size_t size) {
  return (ssize_t)gzfwrite(bytes, 1, size, file);
}

static int close_file(void *file) { return gzclose(file) == Z_OK ? 0 : EOF; }

bool write_compressed(FILE *stream, const void *compressed, GError **error) {
  const struct compressed *job = compressed;
  gzFile file = gzdopen(dup(fileno(stream)), "wb");
  FILE *packing =
      file ? fopencookie(file, "w",
                         (cookie_io_functions_t){.write = write_piece, .close = close_file})
           : NULL;
  const bool is_produced = !packing || job->produce(packing, job->context, error);
  const bool has_failed = !packing || ferror(packing);
  const bool is_written = packing && !fclose(packing) && !has_failed;
  return is_produced &&
         (is_written || FAILURE(error, "cannot write the output: %s", g_strerror(errno)));
}

bool write_as_named(const char *path, file_producer *produce, const void *context, GError **error) {
  return names_compressed_file(path)
             ? write_output_file(path, write_compressed, &(struct compressed){produce, context},
                                 error)
             : write_output_file(path, produce, context, error);
}
