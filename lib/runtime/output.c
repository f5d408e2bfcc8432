#include "runtime/output.h"

#include "blocks/store.h"
#include "common/bytes.h"
#include "common/files.h"
#include "common/print.h"
#include "common/process.h"
#include "common/system_call.h"
#include "runtime/helper_process.h"
#include "runtime/options.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

// Room in a file name for a longer process id and the number of an image before exec.
enum { NAME_MARGIN = 12, NO_STREAM = -1, IMAGE_LIMIT = 100000 };

// These are static because a signal stack may be small.
static char prefix[PATH_MAX], path[PATH_MAX], other_path[PATH_MAX], aside_path[PATH_MAX];
static char buffer[64 * MP_KIB];
static int stream = NO_STREAM;
static int last_writer; // The id of the process that last wrote a file.

bool mp_output_is_stream(void) { return MP_LOAD(stream) != NO_STREAM; }
void mp_output_choose_descriptor(int descriptor) { MP_STORE(stream, descriptor); }

static const char *variable_or(const char *name, const char *otherwise) {
  const char *value = mp_process_variable(name);
  return value && *value ? value : otherwise;
}

static bool expand(const char *pattern, char *text) {
  bool fits = true;
  for (const char *at = pattern; *at && fits; at++) {
    if (*at != '%' || !at[1] || *++at == '%') {
      fits = mp_append(text, PATH_MAX, "%c", *at);
    } else if (*at == 'p') {
      fits = mp_append(text, PATH_MAX, "%d", mp_process_id());
    } else if (*at == 'H' || *at == 't') {
      fits = mp_append(text, PATH_MAX, "%s",
                       *at == 'H' ? variable_or("HOME", ".") : variable_or("TMPDIR", "/tmp"));
    } else {
      mp_warning("Unexpected pattern %%%c in log_path '%s' is kept as it is", *at, pattern);
      fits = mp_append(text, PATH_MAX, "%%%c", *at);
    }
  }
  return fits;
}

static bool name_file(char *name, unsigned image) {
  name[0] = '\0';
  return mp_append(name, PATH_MAX, "%s.%d", prefix, mp_process_id()) &&
         (!image || mp_append(name, PATH_MAX, ".%u", image)) &&
         mp_append(name, PATH_MAX, "%s", mp_options.log_suffix);
}

const char *mp_output_name(void) {
  if (mp_output_is_stream())
    return stream == STDOUT_FILENO ? "stdout" : stream == STDERR_FILENO ? "stderr" : "a descriptor";
  name_file(path, 0);
  return path;
}

static bool choose_file(const char *pattern) {
  path[0] = '\0';
  bool fits = expand(pattern, path) &&
              (!mp_options.log_exe_name || mp_append(path, PATH_MAX, ".%s", mp_process_name()));
  if (mp_file_absolute_path(path, prefix, PATH_MAX)) // The working directory is gone or too deep.
    mp_move(prefix, path, mp_text_length(path) + 1);
  if (!fits || !name_file(path, 0) || mp_text_length(path) > PATH_MAX - NAME_MAX ||
      mp_text_length(mp_path_base_name(path)) > NAME_MAX - NAME_MARGIN) {
    mp_error("log_path '%s' gives too long a file name", pattern);
    return false;
  }
  int error = mp_file_make_parents(path);
  if (!error)
    return true;
  // A preload runtime is inherited by children, which may have another user or working folder.
  bool goes_on = !mp_store_counts_accesses && !mp_options.log_fallback_to_stderr;
  (goes_on ? mp_warning : mp_error)("Can't create directory: %s (for log_path): %s", path,
                                    mp_error_text(error));
  return goes_on;
}

bool mp_output_choose(const char *pattern) {
  int chosen = NO_STREAM;
  mp_move(other_path, prefix, mp_text_length(prefix) + 1);
  if (mp_text_is_word(pattern, "stdout"))
    chosen = STDOUT_FILENO;
  else if (mp_text_is_word(pattern, "stderr"))
    chosen = STDERR_FILENO;
  else if (!choose_file(pattern)) {
    mp_move(prefix, other_path, mp_text_length(other_path) + 1);
    chosen = STDERR_FILENO;
    if (!mp_options.log_fallback_to_stderr)
      return false;
  }
  mp_output_choose_descriptor(chosen);
  return true;
}

static int write_to(int descriptor, void (*produce)(struct mp_sink *)) {
  struct mp_sink sink = mp_sink_for_descriptor(descriptor, buffer, sizeof buffer);
  produce(&sink);
  return mp_sink_flush(&sink);
}

static void name_in_folder(const char *name) {
  other_path[0] = '\0';
  mp_append(other_path, PATH_MAX, "%.*s%s", (int)(mp_path_base_name(path) - path), path, name);
}

// Hidden, so that a wildcard for profiles never matches it. Containers may share process ids.
static void name_temporary_file(void) {
  name_in_folder(".memprof");
  mp_append(other_path, PATH_MAX, "-%d-%lx", mp_process_id(), (uint64_t)__builtin_ia32_rdtsc());
}

// A file with no name leaves nothing behind if the process is killed while writing it. Returns
// EOPNOTSUPP if that cannot be done here.
static int write_unnamed(void (*produce)(struct mp_sink *)) {
  name_in_folder(".");
  long file = MP_SYSTEM(openat, AT_FDCWD, other_path, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (file < 0)
    return EOPNOTSUPP;
  char link[48] = "";
  mp_append(link, sizeof link, "/proc/thread-self/fd/%ld", file);
  name_temporary_file();
  int error = write_to((int)file, produce);
  if (!error && MP_SYSTEM(linkat, AT_FDCWD, link, AT_FDCWD, other_path, AT_SYMLINK_FOLLOW))
    error = EOPNOTSUPP;
  MP_SYSTEM(close, file);
  return error;
}

static int write_named(void (*produce)(struct mp_sink *)) {
  name_temporary_file();
  long file =
      MP_SYSTEM(openat, AT_FDCWD, other_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (file < 0)
    return (int)-file;
  int error = write_to((int)file, produce), closing = (int)-MP_SYSTEM(close, file);
  return error ? error : closing;
}

static int replace_file(void (*produce)(struct mp_sink *)) {
  int error = write_unnamed(produce);
  if (error == EOPNOTSUPP)
    error = write_named(produce);
  if (!error)
    error = (int)-MP_SYSTEM(renameat, AT_FDCWD, other_path, AT_FDCWD, path);
  if (error)
    MP_SYSTEM(unlinkat, AT_FDCWD, other_path, 0);
  return error;
}

// In a helper, whose descriptors are copies that it can close.
static int replace_file_with_few_descriptors(void *produce) {
  for (int descriptor = 0; descriptor < 8; descriptor++)
    if (descriptor != STDERR_FILENO)
      MP_SYSTEM(close, descriptor);
  return replace_file((void (*)(struct mp_sink *))produce);
}

int mp_output_write(void (*produce)(struct mp_sink *)) {
  if (mp_output_is_stream())
    return write_to(stream, produce);
  int writer = mp_process_id();
  if (writer != last_writer) // An earlier process may have had the same id.
    mp_output_set_aside();
  last_writer = writer;
  name_file(path, 0);
  int error = replace_file(produce);
  if (error == ENOENT && name_file(other_path, 0) && !mp_file_make_parents(other_path))
    error = replace_file(produce);
  struct mp_helper helper;
  if (error == EMFILE && mp_helper_start(&helper, replace_file_with_few_descriptors, produce))
    error = mp_helper_finish(&helper);
  return error && mp_options.log_fallback_to_stderr ? write_to(STDERR_FILENO, produce) : error;
}

void mp_output_set_aside(void) {
  name_file(path, 0);
  for (unsigned image = 1; image < IMAGE_LIMIT && name_file(aside_path, image); image++)
    if (MP_SYSTEM(faccessat, AT_FDCWD, aside_path, F_OK)) {
      if (!MP_SYSTEM(renameat, AT_FDCWD, path, AT_FDCWD, aside_path))
        return;
      break;
    }
  aside_path[0] = '\0';
}

void mp_output_take_back(void) {
  if (aside_path[0] && name_file(path, 0))
    MP_SYSTEM(renameat, AT_FDCWD, aside_path, AT_FDCWD, path);
  aside_path[0] = '\0';
}
