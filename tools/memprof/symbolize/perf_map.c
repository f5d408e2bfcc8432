#include "symbolize/perf_map.h"

#include "os/process.h"
#include "profile/generated_code.h"
#include "support/proc_file.h"
#include "support/untrusted_path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// A larger map is not read. This many bytes name about two million functions.
#define FILE_SIZE_LIMIT ((off_t)256 << 20)
// Entries may overlap, so a map could make us visit every frame once for each line. A real one
// stays far below this many visits.
enum { VISIT_LIMIT = 50 * 1000 * 1000 };

// The date at which the process started, in microseconds, or G_MAXINT64 if that is unknown.
static gint64 start_date(int folder) {
  enum { FIELDS_AFTER_NAME = 20 };
  char text[4096];
  read_proc_file(folder, "stat", text, sizeof text);
  const char *at = strrchr(text, ')');
  for (int field = 0; at && field < FIELDS_AFTER_NAME; field++)
    at = strchr(at + 1, ' ');
  struct timespec since_boot;
  if (!at || clock_gettime(CLOCK_BOOTTIME, &since_boot))
    return G_MAXINT64;
  return g_get_real_time() - since_boot.tv_sec * G_USEC_PER_SEC - since_boot.tv_nsec / 1000 +
         strtoll(at, NULL, 10) * (G_USEC_PER_SEC / sysconf(_SC_CLK_TCK));
}

// Whether the file belongs to the real, effective, saved or file-system user of the process.
static bool is_owned_by_process(const struct stat *file, int folder) {
  char status[MP_STATUS_CAPACITY];
  mp_status_read(folder, "status", status);
  char *at = strstr(status, "\nUid:\t");
  for (at = at ? strchr(at, '\t') : NULL; at && *at == '\t';)
    if (strtoul(at + 1, &at, 10) == file->st_uid)
      return true;
  return false;
}

// Ids repeat, above all in containers, and no runtime removes its map. So an old one is another
// process's.
static bool is_from_process(int descriptor, int folder) {
  enum { CLOCK_SLACK = 20 * 1000 }; // Microseconds. File dates come from a coarse clock.
  struct stat file;
  return !fstat(descriptor, &file) && is_owned_by_process(&file, folder) &&
         (double)file.st_mtim.tv_sec * G_USEC_PER_SEC + (double)file.st_mtim.tv_nsec / 1000 >=
             (double)start_date(folder) - CLOCK_SLACK;
}

void perf_map_open(struct perf_map *self, int folder, pid_t own_id) {
  const int root = folder < 0 ? -1 : openat(folder, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (root < 0)
    return;
  g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", own_id);
  const int descriptor = open_untrusted_path(root, path, NULL);
  close(root);
  if (descriptor >= 0 && is_from_process(descriptor, folder)) {
    perf_map_close(self);
    *self = (struct perf_map){true, descriptor};
  } else if (descriptor >= 0) {
    close(descriptor);
  }
}

void perf_map_close(struct perf_map *self) {
  if (self->is_open)
    close(self->descriptor);
  self->is_open = false;
}

struct naming_job {
  struct generated_frame *frames;
  size_t count;
  bool *is_ambiguous; // By frame.
  size_t visits;
};

// The index of the first frame at or above `address`.
static size_t first_frame_from(const struct naming_job *job, uint64_t address) {
  size_t low = 0, high = job->count;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (job->frames[middle].address < address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// Reads a hexadecimal number that blanks follow, and moves past both.
static bool take_number(char **at, uint64_t *number) {
  if (!g_ascii_isxdigit(**at))
    return false;
  *number = g_ascii_strtoull(*at, at, 16);
  const size_t blanks = strspn(*at, " \t");
  *at += blanks;
  return blanks;
}

// Gives an entry's name to the frames that it covers. Any other line is skipped.
static void apply_line(struct naming_job *job, char *line) {
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  uint64_t start, size;
  line += g_str_has_prefix(line, byte_order_mark) ? strlen(byte_order_mark) : 0;
  line += strspn(line, " \t");
  if (!take_number(&line, &start) || !take_number(&line, &size) || !*g_strchomp(line))
    return;
  const char *name = NULL;
  for (size_t index = first_frame_from(job, start);
       index < job->count && job->frames[index].address - start < size; index++, job->visits++) {
    struct generated_frame *frame = &job->frames[index];
    if (frame->name)
      job->is_ambiguous[index] |= strcmp(frame->name, line) != 0;
    else
      frame->name = name = name ?: g_intern_string(line);
  }
}

// Applies each line, cut to the length that can be stored. Returns whether all of them were read.
static bool apply_lines(struct naming_job *job, int descriptor, bool has_ended) {
  char piece[16384], line[GENERATED_NAME_LIMIT];
  size_t length = 0;
  ssize_t size;
  for (off_t offset = 0; (size = pread(descriptor, piece, sizeof piece, offset)) > 0;
       offset += size) {
    if (offset + size > FILE_SIZE_LIMIT)
      return false;
    for (const char *at = piece; at < piece + size; at++) {
      if (*at == '\n') {
        line[length] = '\0';
        length = 0;
        apply_line(job, line);
        if (job->visits > VISIT_LIMIT)
          return false;
      } else if (length < sizeof line - 1) {
        line[length++] = *at;
      }
    }
  }
  line[length] = '\0';
  if (has_ended)
    apply_line(job, line);
  return !size;
}

void perf_map_name_frames(const struct perf_map *self, bool has_ended, GArray *frames) {
  struct stat file;
  if (!self->is_open || !frames->len || fstat(self->descriptor, &file) ||
      file.st_size > FILE_SIZE_LIMIT)
    return;
  g_autofree bool *is_ambiguous = g_new0(bool, frames->len);
  struct naming_job job = {(struct generated_frame *)frames->data, frames->len, is_ambiguous, 0};
  const bool is_read = apply_lines(&job, self->descriptor, has_ended);
  for (size_t index = 0; index < job.count; index++)
    if (!is_read || is_ambiguous[index])
      job.frames[index].name = NULL;
}
