#include "runtime/scan_program.h"

#include "os/files.h"
#include "os/mapping.h"
#include "os/process.h"
#include "os/system_call.h"
#include "runtime/helper_process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

__asm__(".pushsection .rodata\n"
        ".globl mp_scan_program_start, mp_scan_program_end\n"
        ".hidden mp_scan_program_start, mp_scan_program_end\n"
        "mp_scan_program_start: .incbin \"" MP_SCAN_PROGRAM "\"\n"
        "mp_scan_program_end: .popsection");
MP_SHARED const char mp_scan_program_start[], mp_scan_program_end[];

enum { PROGRAMS_END = 0, OUR_END = 1 }; // The descriptors of the socket pair.
enum { EXECUTABLE_FILE = 0x10 };        // MFD_EXEC, from Linux 6.3 on.

struct session {
  struct mp_ledger *ledger;
  const char *folder;
  struct mp_scan_job job;
  struct mp_scan_outcome outcome;
  long file;
  struct mp_helper supervisor, program;
  union {
    uint8_t pages[MP_SCAN_MOST_PAGES];
    struct mp_scan_row rows[MP_PIECE_RETAINERS];
  };
};

// Reads exactly `size` bytes from the program.
static bool receive(void *to, size_t size) {
  for (long got; size; to = (char *)to + got, size -= (size_t)got)
    if ((got = MP_SYSTEM(read, OUR_END, to, size)) <= 0)
      return false;
  return true;
}

// Sends a size, and then that many bytes.
static bool reply(const void *bytes, size_t size) {
  return !mp_file_write(OUR_END, (const char *)&size, sizeof size) &&
         !mp_file_write(OUR_END, bytes, size);
}

// Answers MP_SCAN_READ. The kernel reads tagged memory through our untagged pointer.
static bool reply_with_memory(struct mp_range range) {
  enum { SET_TAG_CONTROL = 55 };
  if (mp_untagged(UINTPTR_MAX) != UINTPTR_MAX)
    MP_SYSTEM(prctl, SET_TAG_CONTROL, 0); // Only for this helper process.
  uintptr_t end = range.start;
  while (end < mp_range_end(range) && mp_is_readable(mp_round_down(end, sizeof end)))
    end = mp_round_up(end + 1, MP_PAGE_SIZE);
  return reply((const void *)range.start, mp_min(end - range.start, range.size));
}

// Answers MP_SCAN_ASK_PAGES.
static bool reply_with_pages(struct session *self, struct mp_range range) {
  const size_t count = range.size / MP_PAGE_SIZE;
  const bool is_known =
      count <= MP_SCAN_MOST_PAGES && !MP_SYSTEM(mincore, range.start, range.size, self->pages);
  return reply(self->pages, is_known ? count : 0);
}

// Receives the rows into the ledger's list of retainers, whose pieces later scans reuse.
static enum memprof_marking receive_rows(struct session *self, size_t count) {
  struct mp_ledger *ledger = self->ledger;
  mp_ref *link = &ledger->view.header->first_retainers;
  for (size_t done = 0; done < count; done += MP_PIECE_RETAINERS) {
    const size_t batch = mp_min(count - done, MP_PIECE_RETAINERS);
    *link = *link
                ?: mp_ledger_take(ledger, &ledger->live_scan_buffer,
                                  sizeof(struct mp_retainer_piece), sizeof(uint64_t));
    if (!*link)
      return MEMPROF_MARKING_NO_MEMORY;
    if (!receive(self->rows, batch * sizeof *self->rows))
      return MEMPROF_MARKING_NO_ACCESS;
    struct mp_retainer_piece *piece = mp_ledger_at(&ledger->view, *link);
    for (size_t index = 0; index < batch; index++) {
      struct mp_scan_row *row = &self->rows[index];
      if (mp_is_held_by_thread(&row->retainer))
        row->retainer.subject =
            *row->thread_name ? mp_ledger_name_thread(ledger, row->thread_name) : MP_OTHER_THREADS;
      piece->retainers[index] = row->retainer;
    }
    link = &piece->next;
  }
  MP_RELEASE(ledger->view.header->retainer_count, (uint32_t)count);
  return MEMPROF_MARKING_DONE;
}

// Answers the program's messages until its result has come, or it has ended.
static void serve(struct session *self) {
  struct mp_scan_message message = {.kind = MP_SCAN_READ};
  bool is_open = !mp_file_write(OUR_END, (const char *)&self->job, sizeof self->job);
  while (is_open && (is_open = receive(&message, sizeof message)) && message.kind != MP_SCAN_RESULT)
    is_open = message.kind == MP_SCAN_READ ? reply_with_memory(message.range)
                                           : reply_with_pages(self, message.range);
  if (!is_open)
    return;
  const enum memprof_marking stored = receive_rows(self, message.row_count);
  self->outcome = stored == MEMPROF_MARKING_DONE
                      ? (struct mp_scan_outcome){message.scan, message.retention}
                      : (struct mp_scan_outcome){stored, stored};
}

static int become_program(void *context) {
  const struct session *self = context;
  const char *const arguments[] = {"memprof-scan", NULL};
  MP_SYSTEM(prctl, PR_SET_PDEATHSIG, SIGKILL);
  MP_SYSTEM(close, OUR_END);
  return (int)-MP_SYSTEM(execveat, self->file, "", arguments, arguments + 1, AT_EMPTY_PATH);
}

// Returns a memfd with the scan program, or a negative number.
static long make_program_file(void) {
  long file = MP_SYSTEM(memfd_create, "memprof-scan", MFD_CLOEXEC | EXECUTABLE_FILE);
  if (file == -EINVAL)
    file = MP_SYSTEM(memfd_create, "memprof-scan", MFD_CLOEXEC);
  return file < 0 ||
                 mp_file_write((int)file, mp_scan_program_start,
                               (uintptr_t)mp_scan_program_end - (uintptr_t)mp_scan_program_start)
             ? -1
             : file;
}

// Raises a soft limit of the helper process to its hard limit.
static void lift_limit(int resource) {
  struct rlimit limit = {0, 0};
  if (!MP_SYSTEM(prlimit64, 0, resource, NULL, &limit) && limit.rlim_cur < limit.rlim_max)
    MP_SYSTEM(prlimit64, 0, resource, (&(struct rlimit){limit.rlim_max, limit.rlim_max}), NULL);
}

// Runs in the helper process. That shares our memory, so its own files in /proc describe ours. A
// process that has called exec raises SIGCHLD when it ends, which is why the helper is its parent.
static int supervise(void *context) {
  enum { DESCRIPTORS_NEEDED = 32 }; // With those for the program's arrays on disk.
  struct session *self = context;
  struct mp_scan_job *job = &self->job;
  int ends[2] = {-1, -1};
  MP_SYSTEM(prctl, PR_SET_PDEATHSIG, SIGKILL);
  for (int descriptor = 0; descriptor < DESCRIPTORS_NEEDED; descriptor++)
    MP_SYSTEM(close, descriptor);
  lift_limit(RLIMIT_NOFILE);
  lift_limit(RLIMIT_FSIZE);
  if (MP_SYSTEM(socketpair, AF_UNIX, SOCK_STREAM, 0, ends) || ends[1] != OUR_END ||
      (job->regions = (int)MP_SYSTEM(openat, AT_FDCWD, "/proc/self/smaps", O_RDONLY)) < 0 ||
      (self->file = make_program_file()) < 0)
    return 0;
  job->memory = (int)MP_SYSTEM(openat, AT_FDCWD, "/proc/self/mem", O_RDONLY);
  job->pages = (int)MP_SYSTEM(openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY);
  job->folder = (int)MP_SYSTEM(openat, AT_FDCWD, self->folder, O_PATH | O_DIRECTORY);
  if (!mp_helper_start(&self->program, become_program, self))
    return 0;
  MP_SYSTEM(close, PROGRAMS_END);
  serve(self);
  MP_SYSTEM(close, OUR_END);
  mp_helper_finish(&self->program);
  return 0;
}

struct mp_scan_outcome mp_scan_program_run(struct mp_ledger *ledger, const char *folder,
                                           const struct mp_scan_call *call) {
  struct session *self = mp_map(sizeof *self, "memprof helper", MP_MAP_SPARSE);
  if (!self)
    return (struct mp_scan_outcome){MEMPROF_MARKING_NO_MEMORY, MEMPROF_MARKING_NO_MEMORY};
  self->ledger = ledger;
  self->folder = folder;
  self->outcome = (struct mp_scan_outcome){MEMPROF_MARKING_NO_ACCESS, MEMPROF_MARKING_NO_ACCESS};
  self->job.call = *call;
  self->job.page_size = MP_PAGE_SIZE;
  self->job.stack = (uintptr_t)mp_process_arguments();
  for (long number = 0; MP_LOAD(mp_filters) && number < MP_SCAN_CALL_NUMBERS; number++)
    self->job.is_call_forbidden[number] = !mp_sandbox_allows(number, NULL);
  if (!self->job.is_call_forbidden[SYS_execveat] &&
      mp_helper_start(&self->supervisor, supervise, self))
    mp_helper_finish(&self->supervisor);
  const struct mp_scan_outcome outcome = self->outcome;
  mp_unmap(self, sizeof *self);
  return outcome;
}
