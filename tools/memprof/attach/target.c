#include "attach/target.h"

#include "attach/filters.h"
#include "attach/stub.h"
#include "os/process.h"
#include "symbolize/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define USE_RUN "start it with `memprof run`"

static bool refuse_for_permission(GError **error) {
  return FAILURE(
      error, geteuid() ? "no permission to trace it; run memprof with sudo, or as its user with "
                         "the sysctl kernel.yama.ptrace_scope=0"
                       : "no permission to trace it, even as root; in a container, add the "
                         "capability SYS_PTRACE, or attach from the host");
}

static bool check_status(struct target *self, GError **error) {
  char status[MP_STATUS_CAPACITY];
  const uint64_t group = monitor_status(&self->monitor, "Tgid");
  if (group && group != (uint64_t)self->monitor.id)
    return FAILURE(error, "that is a thread; give the id of its process, %lu", group);
  if (syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno != EBADF)
    return FAILURE(error, "attaching needs the system call pidfd_getfd, which came with Linux 5.6 "
                          "and which a container may forbid; " USE_RUN);
  if (self->monitor.handle < 0 && group)
    return FAILURE(error, "attaching needs the system call pidfd_open, which failed; " USE_RUN);
  if (self->monitor.handle < 0)
    return FAILURE(error, "no such process; `pgrep -a NAME` lists ids");
  if (!monitor_poll_rss(&self->monitor, 0, status))
    return FAILURE(error, "it has ended, or is part of the kernel");
  if (flock(self->monitor.folder, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
    return FAILURE(error, "another memprof is attached to it; end that one first");
  if (mp_status_number(status, "TracerPid"))
    return FAILURE(error, "it has another tracer, pid %lu; detach that debugger or strace first",
                   mp_status_number(status, "TracerPid"));
  if (strstr(status, "\nState:\tT"))
    return FAILURE(error, "it is stopped; let it go on with `kill -CONT %d`", self->monitor.id);
  const char *obstacle = monitor_has_shadow_stack(&self->monitor)
                             ? "it has a shadow stack, which forbids borrowing a thread"
                             : stub_obstacle();
  return !obstacle || FAILURE(error, "%s; " USE_RUN, obstacle);
}

static bool check_limits(const struct target *self, GError **error) {
  enum { NEEDED = 4 }; // Descriptors: a socket pair, and the files that we send through it.
  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  size_t spare = 0;
  prlimit(self->monitor.id, RLIMIT_FSIZE, NULL, &limit);
  if (limit.rlim_cur < sizeof(struct mp_detour_plan))
    return FAILURE(error,
                   "it may write no file, even in memory; raise its limit with `prlimit --fsize`");
  prlimit(self->monitor.id, RLIMIT_NOFILE, NULL, &limit);
  for (rlim_t number = limit.rlim_cur; spare < NEEDED && number--;) {
    g_autofree char *name = g_strdup_printf("fd/%lu", number);
    spare += faccessat(self->thread_folder, name, F_OK, AT_SYMLINK_NOFOLLOW) != 0;
  }
  return spare == NEEDED ||
         FAILURE(error, "it has no descriptors to spare; raise its limit with `prlimit --nofile`");
}

static const struct image_module *module_named(const struct process_image *image,
                                               const char *pattern) {
  const struct image_module *found = NULL;
  FOR_EACH_MODULE(module, image) {
    found = g_pattern_match_simple(pattern, base_name(module->path)) ? module : found;
  }
  return found;
}

// Finds the libc at the highest address, which the loader mapped first. dlmopen() may have added
// others.
static const struct image_module *libc_of(const struct process_image *image) {
  return module_named(image, "libc.so.6") ?: module_named(image, "libc-2.*.so");
}

static const struct image_module *loader_of(const struct process_image *image) {
  return module_named(image, "ld-linux*") ?: module_named(image, "ld-2.*.so");
}

static bool check_program(const struct live_image *live, GError **error) {
  const struct process_image *image = &live->image;
  uint64_t bias;
  GElf_Phdr interpreter;
  g_autoptr(elf_file) file = NULL;
  const int found = openat(live->folder, "exe", O_PATH | O_CLOEXEC);
  if (found < 0 || !(file = elf_file_reopen(found, "")))
    return FAILURE(error, "its program cannot be read; run memprof with sudo");
  if (gelf_getclass(file->elf) != ELFCLASS64)
    return FAILURE(error, "not a program for " MP_PROCESSOR);
  if (module_named(image, "ld-musl-*") || module_named(image, "libc.so"))
    return FAILURE(error, "it uses musl, and the profiler needs glibc; build it against glibc");
  if (!elf_file_find_header(file, PT_INTERP, &interpreter) && !loader_of(image))
    return FAILURE(error,
                   "statically linked, so no profiler can be loaded into it; link it dynamically");
  bool is_profiled = module_named(image, "libmemprof.so");
  FOR_EACH_MODULE(module, image) {
    g_autoptr(elf_file) part =
        module == image->program || strstr(module->path, "libclang_rt.memprof")
            ? open_module(live, module, &bias)
            : NULL;
    is_profiled |= part && exported_address(part, "__memprof_init");
  }
  return !is_profiled ||
         FAILURE(error, "it has the profiler already; watch it with `memprof run --every` or "
                        "--listen, or the option dump_signal");
}

static uint64_t find_signal_return(const struct elf_file *libc) {
  static const char code[] = MP_SIGNAL_RETURN_CODE;
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(libc->elf, index, &header); index++) {
    size_t size = 0;
    const uint8_t *start = header.p_flags & PF_X ? bytes_at(libc, header.p_vaddr, &size) : NULL;
    const uint8_t *found = start ? memmem(start, size, code, sizeof code - 1) : NULL;
    if (found)
      return header.p_vaddr + (uint64_t)(found - start);
  }
  return 0;
}

// A process that has only just started may not have loaded libc yet, so this waits up to 1 s.
static bool find_libc(struct target *self, GError **error) {
  struct process_image *image = &self->live.image;
  for (int tries = 0; tries < 100 && !libc_of(image); tries++) {
    g_usleep(10L * 1000);
    live_image_refresh(&self->live);
  }
  uint64_t bias;
  const struct image_module *module = libc_of(image);
  g_autoptr(elf_file) libc = open_module(&self->live, module, &bias);
  if (module && !libc)
    return FAILURE(error, "its libc has been replaced since it started; run memprof with sudo");
  if (!libc || !exported_address(libc, "fcntl64"))
    return FAILURE(error, "the profiler needs glibc 2.28 or later, which it does not use");
  // Before glibc 2.34, dlopen() and dlerror() are in libdl, which the process may not have loaded.
  const uint64_t dlerror = exported_address(libc, "dlerror");
  self->errno_location = bias + exported_address(libc, "__errno_location");
  self->dlopen = bias + exported_address(libc, dlerror ? "dlopen" : "__libc_dlopen_mode");
  self->dlerror = dlerror ? bias + dlerror : 0;
  const struct function state = exported_symbol(libc, "__libc_dlerror_result"),
                        number = exported_symbol(libc, "errno"),
                        fork = exported_symbol(libc, "fork");
  if (dlerror && (state.size != sizeof(uint64_t) || !number.name))
    return FAILURE(error,
                   "this glibc gives no way to keep a thread's dlerror() as it is; " USE_RUN);
  self->dlerror_state = dlerror ? (int64_t)(state.address - number.address) : 0;
  self->fork = (struct mp_range){bias + fork.address, fork.size};
  self->signal_return = bias + find_signal_return(libc);
  return true;
}

// glibc does not export the locks' offset in _rtld_global, so they are found by their contents.
static bool find_loader_locks(struct target *self, GError **error) {
  const struct image_module *loader = loader_of(&self->live.image);
  uint64_t bias, words[1024];
  g_autoptr(elf_file) file = open_module(&self->live, loader, &bias);
  const uint64_t globals = file ? exported_address(file, "_rtld_global") : 0;
  const size_t count =
      globals ? image_read_words(&self->live.image, bias + globals, words, MP_COUNT(words)) : 0;
  const size_t span = LOADER_LOCKS * sizeof(pthread_mutex_t) / sizeof *words;
  for (size_t at = 0; !self->loader_locks && at + span <= count; at++) {
    const pthread_mutex_t *locks = (const pthread_mutex_t *)(words + at);
    bool are_all = true;
    for (size_t index = 0; index < FEWEST_LOADER_LOCKS; index++)
      are_all &= locks[index].__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
                 !locks[index].__data.__list.__next;
    self->loader_locks = are_all ? bias + globals + at * sizeof *words : 0;
  }
  return self->loader_locks ||
         FAILURE(error, "this glibc gives no way to tell when its loader is idle; " USE_RUN);
}

static void find_allocators(struct target *self) {
  const struct process_image *image = &self->live.image;
  const struct image_module *loader = loader_of(image);
  FOR_EACH_MODULE(module, image) {
    struct loaded_allocator loaded = {.extent = module->range};
    const bool is_found =
        module != loader && find_loaded_allocator(&self->live, module, true, &loaded);
    if (is_found)
      g_array_append_val(self->allocators, loaded);
    const GArray *code = is_found ? loaded.allocator->code : NULL;
    for (size_t index = 0; code && index < code->len; index++) {
      struct mp_range range = g_array_index(code, struct mp_range, index);
      range.start += loaded.bias;
      g_array_append_val(self->locking_code, range);
    }
    if (module == loader || (is_found && loaded.library))
      g_array_append_val(self->locking_code, loaded.extent);
  }
}

static bool install_stub(struct target *self, GError **error) {
  const struct process_image *image = &self->live.image;
  const struct image_module *const lasting[] = {libc_of(image), loader_of(image), image->program,
                                                module_named(image, "libm.so.6"),
                                                module_named(image, "libstdc++.so.*")};
  self->stub = stub_install(&self->live, lasting, G_N_ELEMENTS(lasting));
  return self->stub ||
         FAILURE(error,
                 "its code has no spare room, or the kernel forbids writing there; " USE_RUN);
}

bool target_open(struct target *self, pid_t id, GError **error) {
  self->thread_folder = -1;
  self->allocators = g_array_new(FALSE, FALSE, sizeof(struct loaded_allocator));
  self->locking_code = g_array_new(FALSE, FALSE, sizeof(struct mp_range));
  monitor_open(&self->monitor, id);
  if (!check_status(self, error))
    return false;
  self->thread_folder =
      openat(self->monitor.folder, *self->monitor.thread ? self->monitor.thread : ".",
             O_DIRECTORY | O_CLOEXEC);
  if (!live_image_open(&self->live, self->thread_folder, O_RDWR))
    return refuse_for_permission(error);
  if (!check_program(&self->live, error) || !check_limits(self, error) || !find_libc(self, error) ||
      !find_loader_locks(self, error))
    return false;
  live_image_open_threads(&self->live, id, self->monitor.folder, self->monitor.handle);
  find_allocators(self);
  return check_filters(self->live.image.threads, self->needs_marks, error) &&
         install_stub(self, error);
}

void target_close(struct target *self) {
  live_image_close(&self->live);
  if (self->thread_folder >= 0)
    close(self->thread_folder);
  monitor_close(&self->monitor);
  g_array_unref(self->allocators);
  g_array_unref(self->locking_code);
}

bool target_is_there(const struct target *self) {
  return image_read(&self->live.image, self->dlopen, &(char){0}, 1);
}
