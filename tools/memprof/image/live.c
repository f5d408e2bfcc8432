#include "image/live.h"

#include "image/padding.h"
#include "image/proc_files.h"
#include "os/files.h"
#include "os/mapping.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

static int memory_of(const void *image) { return ((const struct live_image *)image)->memory; }

static ssize_t read_memory(const struct process_image *image, uint64_t at, void *to, size_t size) {
  return pread(memory_of(image), to, size, (off_t)at);
}

static ssize_t write_memory(const struct process_image *image, uint64_t at, const void *from,
                            size_t size) {
  return pwrite(memory_of(image), from, size, (off_t)at);
}

static void end_pass(struct live_image *live) {
  if (live->pass)
    mp_regions_close(live->pass);
  mp_unmap(live->pass, sizeof *live->pass);
  live->pass = NULL;
}

static bool list_regions(const struct process_image *image, struct mp_list *list) {
  struct live_image *live = (struct live_image *)image;
  end_pass(live);
  if (!(live->pass = mp_map(sizeof *live->pass, "memprof regions", 0)))
    return false;
  const struct mp_list *known = live->known_regions;
  if (!known) {
    mp_regions_open(live->pass, live->folder, "");
    return proc_list_regions(live->pass, list);
  }
  mp_regions_adopt(live->pass, -1, openat(live->folder, "pagemap", O_RDONLY | O_CLOEXEC));
  void *copy = mp_list_add(list, known->count, sizeof(struct image_region_details));
  return copy && memcpy(copy, known->items, known->count * sizeof(struct image_region_details));
}

static bool for_each_used(const struct process_image *image, const struct mp_region *region,
                          mp_page_range_visitor *visit, void *context) {
  return mp_regions_for_each_used(((const struct live_image *)image)->pass, region, visit, context);
}

static void for_each_kernel_pointer(const struct process_image *image, image_pointer_visitor *visit,
                                    void *context) {
  proc_for_each_kernel_pointer(((const struct live_image *)image)->folder, visit, context);
}

bool live_image_open_memory(struct live_image *live, int folder, int mode) {
  if ((live->memory = openat(folder, "mem", mode | O_CLOEXEC)) < 0)
    return false;
  live->image = (struct process_image){.read = read_memory,
                                       .write = write_memory,
                                       .list_regions = list_regions,
                                       .for_each_used = for_each_used,
                                       .for_each_kernel_pointer = for_each_kernel_pointer};
  live->folder = folder;
  return true;
}

bool live_image_open(struct live_image *live, int folder, int mode) {
  if (!live_image_open_memory(live, folder, mode))
    return false;
  live_image_refresh(live);
  return true;
}

void live_image_close(struct live_image *live) {
  if (!live->image.read)
    return;
  close(live->memory);
  end_pass(live);
  image_clear(&live->image);
  mp_stopper_drop(&live->stopper);
}

static uint64_t read_entry_point(int folder) {
  Elf64_auxv_t vector[64];
  const int file = openat(folder, "auxv", O_RDONLY | O_CLOEXEC);
  const ssize_t size = file < 0 ? 0 : read(file, vector, sizeof vector);
  if (file >= 0)
    close(file);
  for (ssize_t index = 0; index < size / (ssize_t)sizeof *vector; index++)
    if (vector[index].a_type == AT_ENTRY)
      return vector[index].a_un.a_val;
  return 0;
}

void live_image_refresh(struct live_image *live) {
  struct mp_regions reader = {.is_brief = true};
  struct mp_region region;
  image_clear(&live->image);
  mp_regions_open(&reader, live->folder, "");
  for (const char *path; (path = mp_regions_next_brief(&reader, &region));)
    image_add_region(&live->image, (struct image_region){region.range, region.offset, region.inode,
                                                         region.is_executable, path,
                                                         region.is_writable, !region.is_private});
  mp_regions_close(&reader);
  image_find_modules(&live->image, read_entry_point(live->folder));
}

// A main thread that has ended has no descriptors, so the second attempt asks the thread itself.
int live_image_copy_descriptor(const struct live_image *live, int thread, int number) {
  enum { PIDFD_FOR_THREAD = O_EXCL };
  int copy = (int)syscall(SYS_pidfd_getfd, live->pidfd, number, 0);
  const int pidfd = copy < 0 ? (int)syscall(SYS_pidfd_open, thread, PIDFD_FOR_THREAD) : -1;
  if (pidfd >= 0) {
    copy = (int)syscall(SYS_pidfd_getfd, pidfd, number, 0);
    close(pidfd);
  }
  return copy;
}

static const struct live_image *owner_of(const void *stopper) {
  return (const void *)((const char *)stopper - offsetof(struct live_image, stopper));
}

static int copy_for_stopper(const void *stopper, int thread, int number) {
  const struct live_image *live = owner_of(stopper);
  return live->may_copy_sockets ? live_image_copy_descriptor(live, thread, number) : -1;
}

// A signal that is about to be delivered would have cut the call short without us.
static uint64_t finishing_code(const struct mp_stopper *stopper, const struct mp_tracee *tracee) {
  const struct live_image *live = owner_of(stopper);
  return tracee->signal ? 0 : live->finishing_code ?: padding_supply_finishing_code(live, tracee);
}

// Returns the line of a process's `cgroup` file that names its network class, or "".
enum { CGROUPS_CAPACITY = 64 * MP_KIB }; // Room for each of 16 hierarchies to have a full path.
static const char *network_class(const char *folder, char text[CGROUPS_CAPACITY]) {
  char path[64];
  size_t size;
  snprintf(path, sizeof path, "%scgroup", folder);
  char *line = mp_file_read(path, text, CGROUPS_CAPACITY, &size)
                   ? NULL
                   : strstr(text, "net_cls") ?: strstr(text, "net_prio");
  return strsep(&line, "\n") ?: "";
}

// With cgroup v1, copying a socket moves it to the network class of the process that copies it.
void live_image_open_threads(struct live_image *live, int process, int folder, int pidfd) {
  char theirs[CGROUPS_CAPACITY], ours[CGROUPS_CAPACITY];
  struct mp_stopper *stopper = live->image.threads = &live->stopper;
  *stopper = (struct mp_stopper){
      .process = process, .copy_descriptor = copy_for_stopper, .finishing_code = finishing_code};
  snprintf(stopper->folder, sizeof stopper->folder, "/proc/self/fd/%d/", folder);
  live->pidfd = pidfd;
  live->may_copy_sockets =
      !strcmp(network_class(stopper->folder, theirs), network_class("/proc/self/", ours));
}
