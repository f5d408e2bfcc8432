#include "image/copy.h"

#include "image/module_file.h"
#include "resident/region_kinds.h"
#include "support/progress.h"

#include <string.h>
#include <sys/uio.h>

#define GONE "it has ended, or called exec"

// How often a pause checks that the threads left waiting still wait: about every 10 ms.
#define CHECK_PERIOD (32 * MP_MIB)

// One pass over the memory of the process.
struct pass {
  struct process_copy *copy;
  const struct process_image *process;
  struct stored_image *stored;
  GError **error;
  bool is_paused;
  bool has_failed, is_spoiled;        // Either ends the pass early.
  uint64_t expected, copied, checked; // Bytes: to be copied, so far, and at the last check.

  const struct mp_region *region; // The one that is being copied,
  uint64_t end;                   // and how far.
  GArray *resident;               // Of mp_range: its resident pages, if it has others in swap.
  size_t next_resident;
};

// Whether the region's resident pages are copied. The unchanged pages of a file are read from the
// file instead, unless it has been deleted and may be out of our reach.
static bool is_wanted(const struct mp_region *region) {
  return !region->is_device && !g_str_has_prefix(region->name, "[v") &&
         (region->is_writable || region->anonymous || region->swapped ||
          (region->is_private && g_str_has_suffix(region->name, " (deleted)")));
}

// Whether a page that is neither resident nor swapped out reads as zeros.
static bool starts_as_zeros(const struct mp_region *region) {
  return region->is_private && !region->is_device && !g_str_has_prefix(region->name, "[v") &&
         (!region->inode || g_str_has_prefix(region->name, "/dev/zero") ||
          g_str_has_prefix(region->name, "/anon_hugepage"));
}

// Accounts for the unused pages up to `address`. The page tables do not show which pages of shared
// memory are in swap, so any of them may be.
static void skip_to(struct pass *pass, uint64_t address) {
  const struct mp_region *region = pass->region;
  const struct mp_range unused = {pass->end, mp_excess(address, pass->end)};
  if (starts_as_zeros(region))
    stored_image_add_untouched(pass->stored, unused);
  else if (!region->is_private && region->is_writable && region->swapped)
    stored_image_add_missing(pass->stored, unused, MISSING_SWAPPED);
  pass->end += unused.size;
}

// Accounts for a page that could not be read. A guard page (MADV_GUARD_INSTALL) holds nothing.
static void skip_unreadable_page(struct pass *pass) {
  const struct mp_range page = {pass->end, MP_SMALLEST_PAGE_SIZE};
  if (!pass->process->read(pass->process, page.start, &(char){0}, 1))
    pass->has_failed = !FAILURE(pass->error, GONE);
  else if (!pass->region->has_guard)
    stored_image_add_missing(pass->stored, page, MISSING_UNREADABLE);
  pass->end += page.size;
}

// Implements page_reader. process_vm_readv() is about twice as fast as /proc/PID/mem, but it pins
// the pages, for which the kernel gives the process its own copy of each that it shares
// copy-on-write. So it is used only where nothing is shared, and while the process cannot fork.
static ssize_t read_pages(void *context, uint64_t at, void *to, size_t size) {
  const struct pass *pass = context;
  const ssize_t got =
      pass->is_paused && !pass->region->shared
          ? process_vm_readv(pass->copy->pause.live->stopper.process, &(struct iovec){to, size}, 1,
                             &(struct iovec){(void *)at, size}, 1, 0)
          : -1;
  return got > 0 ? got : pass->process->read(pass->process, at, to, size);
}

// Copies the pages from the pass's position up to `end`. Nothing is printed during a pause, since
// the terminal may make us wait.
static void copy_up_to(struct pass *pass, uint64_t end) {
  while (pass->end < end && !pass->has_failed && !pass->is_spoiled) {
    const ssize_t size =
        page_copy_add(&pass->copy->pages, read_pages, pass,
                      (struct mp_range){pass->end, end - pass->end}, pass->stored, pass->error);
    if (size <= 0) {
      pass->has_failed = size < 0;
      if (!size)
        skip_unreadable_page(pass);
      continue;
    }
    pass->end += (size_t)size;
    pass->copied += (size_t)size;
    if (!pass->is_paused) {
      progress_show("copying the process's MiB", pass->copied / MP_MIB, pass->expected / MP_MIB);
    } else if (pass->copied - pass->checked >= CHECK_PERIOD) {
      pass->checked = pass->copied;
      pass->is_spoiled = pause_is_spoiled(&pass->copy->pause);
    }
  }
}

// Copies pages that hold data. Of a region with pages in swap, only the resident ones are copied.
static void copy_used(void *context, struct mp_range pages) {
  struct pass *pass = context;
  const uint64_t end = mp_range_end(pages);
  if (pass->has_failed || pass->is_spoiled)
    return;
  skip_to(pass, pages.start);
  if (!pass->region->swapped)
    copy_up_to(pass, end);
  while (pass->end < end && !pass->has_failed && !pass->is_spoiled) {
    const struct mp_range next =
        pass->next_resident < pass->resident->len
            ? g_array_index(pass->resident, struct mp_range, pass->next_resident)
            : (struct mp_range){end, 0};
    const struct mp_range swapped = {pass->end, mp_excess(MIN(next.start, end), pass->end)};
    stored_image_add_missing(pass->stored, swapped, MISSING_SWAPPED);
    pass->end += swapped.size;
    copy_up_to(pass, MIN(mp_range_end(next), end));
    pass->next_resident += next.size && mp_range_end(next) <= end;
  }
}

static void append_range(void *ranges, struct mp_range range) { g_array_append_val(ranges, range); }

// A page that the kernel is moving looks swapped out for that moment, so such pages are asked for
// even if the region has none in swap. Reading one waits for the move.
static void copy_region(struct pass *pass, const struct mp_region *region) {
  const struct process_image *process = pass->process;
  struct mp_region without_swap = *region, with_swap = *region;
  without_swap.swapped = 0;
  with_swap.swapped |= region->resident != 0;
  pass->region = region;
  pass->end = region->range.start;
  pass->next_resident = 0;
  g_array_set_size(pass->resident, 0);
  const bool is_listed =
      !is_wanted(region) ||
      ((!region->swapped ||
        process->for_each_used(process, &without_swap, append_range, pass->resident)) &&
       process->for_each_used(process, &with_swap, copy_used, pass));
  if (!is_listed && !pass->has_failed)
    pass->has_failed = !FAILURE(pass->error, "its pages cannot be listed from /proc");
  skip_to(pass, mp_range_end(region->range));
}

// Replaces the copy's image with the memory as it is now. The first pass makes the file.
static bool copy_memory(struct pass *pass) {
  struct page_copy *pages = &pass->copy->pages;
  struct mp_list *details = &pass->stored->details;
  stored_image_close(pass->stored);
  stored_image_open(pass->stored, -1);
  if (!pass->process->list_regions(pass->process, details) || !details->count)
    return FAILURE(pass->error, GONE);
  const struct image_region_details *regions = details->items;
  for (size_t index = 0; index < details->count; index++)
    pass->expected += is_wanted(&regions[index].region) ? regions[index].region.resident : 0;
  if (!pages->buffer && !page_copy_open(pages, pass->expected, pass->error))
    return false;
  pass->stored->descriptor = pages->file.descriptor;
  page_copy_begin(pages);
  g_autoptr(GArray) resident = pass->resident = g_array_new(FALSE, FALSE, sizeof(struct mp_range));
  for (size_t index = 0; index < details->count && !pass->has_failed && !pass->is_spoiled; index++)
    copy_region(pass, &regions[index].region);
  return !pass->has_failed;
}

static void add_kernel_pointer(void *pointers, uintptr_t pointer) {
  g_array_append_val(pointers, pointer);
}

// Copies the regions' paths, the threads, and the pointers that the kernel holds.
static bool copy_the_rest(struct pass *pass) {
  struct live_image *live = pass->copy->pause.live;
  struct stored_image *stored = pass->stored;
  live_image_refresh(live);
  FOR_EACH_REGION(region, &live->image) { image_add_region(&stored->image, *region); }
  image_find_modules(&stored->image, live->image.program ? live->image.program->range.start : 0);
  live->image.for_each_kernel_pointer(&live->image, add_kernel_pointer, stored->kernel_pointers);

  struct mp_threads all = {.libc = stored_image_libc(stored)};
  memcpy(all.stopper.folder, live->stopper.folder, sizeof all.stopper.folder);
  bool is_complete = true;
  MP_FOR_EACH_TRACEE(tracee, &live->stopper) {
    if (tracee->state == MP_TRACEE_STOPPED)
      is_complete &= mp_threads_add(&all, tracee);
    if (tracee->state != MP_TRACEE_LEFT_WAITING)
      continue;
    mp_threads_add_waiting(&all, tracee);
    stored->unknown_threads++;
  }
  stored->threads = all.threads;
  stored->registers = all.registers;
  // Only SIGKILL ends a stopped process, and the memory map of one that is ending may be cut short.
  char byte;
  return (is_complete && live->image.read(&live->image, 0, &byte, 1)) || FAILURE(pass->error, GONE);
}

// Runs during the pause. `context` is a pass that has not begun.
static bool copy_paused(void *context) {
  struct pass pass = *(const struct pass *)context;
  pass.is_paused = true;
  return copy_memory(&pass) && (pass.is_spoiled || copy_the_rest(&pass));
}

bool process_copy_take(struct process_copy *copy, GError **error) {
  struct live_image *live = copy->pause.live;
  struct pass pass = {.copy = copy,
                      .process = &live->image,
                      .stored = &copy->stored,
                      .error = error},
              precopy = pass;
  if ((!copy->pages.buffer && !copy_memory(&precopy)) ||
      !pause_process(&copy->pause, copy_paused, &pass, error)) {
    process_copy_close(copy);
    return false;
  }
  uint64_t bias;
  FOR_EACH_MODULE(module, &copy->stored.image) {
    stored_image_add_binary(&copy->stored, module, open_module(live, module, &bias));
  }
  return true;
}

void process_copy_close(struct process_copy *copy) {
  stored_image_close(&copy->stored);
  page_copy_close(&copy->pages);
}
