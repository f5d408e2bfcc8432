#include "image/proc_files.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/system_call.h"
#include "resident/region_kinds.h"

#include <dirent.h>
#include <fcntl.h>

bool proc_list_regions(struct mp_regions *regions, struct mp_list *list) {
  struct mp_region region, previous = {.range = {0, 0}};
  for (; mp_regions_next(regions, &region); previous = region) {
    const uint32_t part = mp_region_part(regions, &region, &previous);
    MP_LIST_APPEND(list, struct image_region_details, region, part);
  }
  return !regions->has_failed && !list->has_failed;
}

struct search {
  int folder;
  image_pointer_visitor *visit;
  void *context;
};

// Visits the hexadecimal number after each `marker` in a file, which may be of any length. The
// marker's first character does not occur in it again. Returns false if the file cannot be opened.
static bool visit_numbers(const struct search *search, const char *path, const char *marker) {
  char text[4 * MP_KIB];
  const long file = MP_SYSTEM(openat, search->folder, path, O_RDONLY | O_CLOEXEC);
  const char *expected = marker;
  uintptr_t number = 0;
  for (long size; file >= 0 && (size = MP_SYSTEM(read, file, text, sizeof text)) > 0;)
    for (const char *at = text; at < text + size; at++) {
      // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the kernel has filled it.
      const char letter = *at;
      if (*expected) {
        expected = letter == *expected ? expected + 1 : marker + (letter == *marker);
      } else if ((letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'f')) {
        number = number << 4 | (uintptr_t)(letter <= '9' ? letter - '0' : letter - 'a' + 10);
      } else if (letter != ' ' || number) {
        search->visit(search->context, number);
        expected = marker, number = 0;
      }
    }
  if (file >= 0)
    MP_SYSTEM(close, file);
  return file >= 0;
}

// Calls `visit` with each number in a folder. Returns false if the folder cannot be opened.
static bool for_each_number(const struct search *search, const char *path,
                            void (*visit)(const struct search *search, int number)) {
  _Alignas(struct dirent64) char entries[4 * MP_KIB] = "";
  const long folder = MP_SYSTEM(openat, search->folder, path, O_DIRECTORY | O_CLOEXEC);
  if (folder < 0)
    return false;
  for (long size; (size = MP_SYSTEM(getdents64, folder, entries, sizeof entries)) > 0;)
    for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
      const char *name = entries + at + offsetof(struct dirent64, d_name);
      if (*name != '.')
        visit(search, (int)mp_text_read_decimal(&name));
    }
  MP_SYSTEM(close, folder);
  return true;
}

// An epoll instance has a line "tfd: 5 events: 19 data: 55d0c8a012a0 ..." for each descriptor that
// it watches.
static void visit_descriptor(const struct search *search, int number) {
  char path[32] = "", target[32] = "";
  mp_append(path, sizeof path, "fd/%d", number);
  MP_SYSTEM(readlinkat, search->folder, path, target, sizeof target - 1);
  *path = '\0';
  mp_append(path, sizeof path, "fdinfo/%d", number);
  if (mp_text_equal(target, "anon_inode:[eventpoll]"))
    visit_numbers(search, path, "data:");
}

static void visit_robust_list(const struct search *search, int thread) {
  uintptr_t head = 0;
  size_t size;
  if (!MP_SYSTEM(get_robust_list, thread, &head, &size))
    search->visit(search->context, head);
}

// A timer has a line "signal: 14/000055d0c8a012a0". Its other line with a slash, "notify:
// signal/pid.7", gives 0.
void proc_for_each_kernel_pointer(int folder, image_pointer_visitor *visit, void *context) {
  const struct search search = {folder, visit, context};
  for_each_number(&search, "fd", visit_descriptor);
  if (!for_each_number(&search, "task", visit_robust_list))
    for_each_number(&search, "..", visit_robust_list);
  if (!visit_numbers(&search, "timers", "/"))
    visit_numbers(&search, "../../timers", "/");
}
