#include "runtime/output.h"

#include "base/bytes.h"
#include "base/print.h"
#include "loader/loaded_objects.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "os/signal_mask.h"
#include "protocol/snapshot_series.h"
#include "runtime/collector_client.h"
#include "runtime/helper_process.h"
#include "runtime/options.h"
#include "runtime/start.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

// NAME_MARGIN leaves room in a file name for a child's longer process id, and for the number that
// is added before an exec.
enum { NAME_MARGIN = 12, NO_STREAM = -1, TIMEOUT_MILLISECONDS = 1000 };

// These are static because a signal stack may be small.
static char prefix[PATH_MAX], earlier_prefix[PATH_MAX], buffer[64 * MP_KIB];
static struct mp_placement placement;
static struct mp_helper helper;
static int stream = NO_STREAM;
static bool is_hurried, is_stream_given_up, is_set_aside;

static struct {
  void (*produce)(struct mp_sink *);
  bool is_last, is_stream;
  uint64_t began, last_progress; // Milliseconds.
} writing;

const char *mp_output_prefix(void) {
  return MP_LOAD(stream) == NO_STREAM && *prefix ? prefix : NULL;
}
void mp_output_choose_descriptor(int descriptor) { MP_STORE(stream, descriptor); }
void mp_output_hurry(void) { MP_STORE(is_hurried, true); }
void mp_output_after_fork(void) { is_hurried = is_set_aside = false; }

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

static bool name_file(void) {
  placement.folder = AT_FDCWD;
  placement.prefix = prefix;
  placement.suffix = mp_options.log_suffix;
  placement.process_id = mp_process_id();
  return mp_placement_name(&placement);
}

const char *mp_output_name(void) {
  if (stream != NO_STREAM)
    return stream == STDOUT_FILENO ? "stdout" : stream == STDERR_FILENO ? "stderr" : "a descriptor";
  name_file();
  return placement.path;
}

static bool choose_file(const char *pattern) {
  char *path = placement.path;
  path[0] = '\0';
  bool fits = expand(pattern, path) &&
              (!mp_options.log_exe_name || mp_append(path, PATH_MAX, ".%s", mp_process_name()));
  if (mp_file_absolute_path(path, prefix, PATH_MAX)) // The working directory is gone or too deep.
    mp_move(prefix, path, mp_text_length(path) + 1);
  if (!fits || !name_file() || mp_text_length(path) > PATH_MAX - NAME_MAX ||
      mp_text_length(mp_path_base_name(path)) > NAME_MAX - NAME_MARGIN) {
    mp_error("log_path '%s' gives too long a file name", pattern);
    return false;
  }
  // `memprof run` has made the folder, and the command may have removed it on purpose since.
  int error = mp_collector_writes_to(prefix) ? 0 : mp_file_make_parents(path);
  if (!error)
    return true;
  // A preload runtime is inherited by children, which may have another user or working folder.
  bool goes_on = !mp_program.is_linked && !mp_options.log_fallback_to_stderr;
  (goes_on ? mp_warning : mp_error)("Can't create directory: %s (for log_path): %s", path,
                                    mp_error_text(error));
  return goes_on;
}

bool mp_output_choose(const char *pattern) {
  int chosen = NO_STREAM;
  mp_move(earlier_prefix, prefix, mp_text_length(prefix) + 1);
  if (mp_text_is_word(pattern, "stdout"))
    chosen = STDOUT_FILENO;
  else if (mp_text_is_word(pattern, "stderr"))
    chosen = STDERR_FILENO;
  else if (!choose_file(pattern)) {
    mp_move(prefix, earlier_prefix, mp_text_length(earlier_prefix) + 1);
    chosen = STDERR_FILENO;
    if (!mp_options.log_fallback_to_stderr)
      return false;
  }
  mp_output_choose_descriptor(chosen);
  return true;
}

static bool should_give_up(void) {
  const mp_signal_set endings = mp_signal_bit(SIGTERM) | mp_signal_bit(SIGINT) |
                                mp_signal_bit(SIGHUP) | mp_signal_bit(SIGQUIT);
  mp_signal_set pending = 0;
  if (mp_clock_read() - (writing.is_last ? writing.last_progress : writing.began) <
      TIMEOUT_MILLISECONDS)
    return false;
  MP_SYSTEM(rt_sigpending, &pending, sizeof pending);
  return pending & endings || MP_LOAD(is_hurried);
}

// A stream gets at most PIPE_BUF bytes after each poll, so that the write never blocks and can be
// abandoned.
static int deliver(void *destination, const char *bytes, size_t size) {
  const int descriptor = (int)(intptr_t)destination;
  for (size_t taken = 0; size; bytes += taken, size -= taken) {
    struct pollfd writable = {.fd = descriptor, .events = POLLOUT};
    const bool is_ready =
        !writing.is_stream ||
        MP_SYSTEM(ppoll, &writable, 1, (&(struct timespec){0, 100L * 1000 * 1000}), NULL);
    taken = !is_ready ? 0 : writing.is_stream ? mp_min(size, PIPE_BUF) : size;
    const int error = taken ? mp_file_write(descriptor, bytes, taken) : 0;
    writing.last_progress = taken ? mp_clock_read() : writing.last_progress;
    if (error || should_give_up())
      return error ?: ECANCELED;
  }
  return 0;
}

static int write_to(int descriptor, void *unused) {
  (void)unused;
  struct mp_sink sink = {.deliver = deliver,
                         .destination = (void *)(intptr_t)descriptor,
                         .buffer = buffer,
                         .capacity = sizeof buffer};
  writing.produce(&sink);
  return mp_sink_flush(&sink);
}

// Once half a profile has been abandoned in a stream, a reader could not find the start of another.
static int write_stream(int descriptor) {
  writing.is_stream = true;
  const int error = is_stream_given_up ? ECANCELED : write_to(descriptor, NULL);
  is_stream_given_up = error == ECANCELED;
  return error;
}

static int write_file(void) { return mp_placement_write(&placement, write_to, NULL); }

int mp_output_write(void (*produce)(struct mp_sink *), struct mp_file_stamp *last_file,
                    bool is_last) {
  const uint64_t now = mp_clock_read();
  writing = (__typeof__(writing)){produce, is_last, false, now, now};
  if (stream != NO_STREAM)
    return write_stream(stream);
  name_file();
  placement.last_file = *last_file;
  int error = write_file();
  if (error == ENOENT && !mp_file_make_parents(placement.path))
    error = write_file();
  if (error == EMFILE)
    error = mp_helper_retry(&helper, write_file);
  *last_file = placement.last_file;
  return error && error != ECANCELED && mp_options.log_fallback_to_stderr
             ? write_stream(STDERR_FILENO)
             : error;
}

void mp_output_keep(struct mp_series *series) {
  if (stream == NO_STREAM && !writing.is_stream)
    mp_series_add(&placement, series, write_to, NULL);
}

void mp_output_keep_requested(struct mp_file_stamp *last_file, struct mp_series *series) {
  if (stream != NO_STREAM || !name_file())
    return;
  placement.last_file = *last_file;
  mp_series_keep_requested(&placement, series);
  *last_file = placement.last_file;
}

void mp_output_set_aside(bool is_wanted) {
  is_set_aside = is_wanted && mp_output_prefix();
  if (is_set_aside)
    mp_placement_set_aside(&placement);
}

void mp_output_take_back(void) {
  if (is_set_aside)
    mp_placement_take_back(&placement);
  is_set_aside = false;
}
