#include "image/page_copy.h"

#include "support/low_memory.h"

#include <unistd.h>

enum { PAGE = MP_SMALLEST_PAGE_SIZE, PAGE_WORDS = PAGE / sizeof(uint64_t) };

// Large enough to make the system calls' cost negligible, and small enough for the L2 cache.
enum { BUFFER_SIZE = 256 * MP_KIB };

// Pages that are consecutive both in the process and in the file.
struct run {
  struct mp_range range;
  uint64_t offset;
};

typedef unsigned __int128 page_hash;

// NH, the universal hash of UMAC, with 64-bit words.
static page_hash hash_page(const uint64_t *key, const void *page) {
  const uint64_t *words = page;
  page_hash sum = 0;
  for (size_t index = 0; index < PAGE_WORDS; index += 2)
    sum += (page_hash)(words[index] + key[index]) * (words[index + 1] + key[index + 1]);
  return sum;
}

bool page_copy_open(struct page_copy *copy, uint64_t size, GError **error) {
  if (!prepare_for_low_memory(error))
    return false;
  *copy = (struct page_copy){.runs = g_array_new(FALSE, FALSE, sizeof(struct run)),
                             .old_runs = g_array_new(FALSE, FALSE, sizeof(struct run)),
                             .hashes = g_array_new(FALSE, FALSE, sizeof(page_hash)),
                             .key = g_new(uint64_t, PAGE_WORDS),
                             .buffer = g_malloc(BUFFER_SIZE)};
  for (size_t index = 0; index < PAGE_WORDS; index++)
    copy->key[index] = (uint64_t)g_random_int() << 32 | g_random_int();
  return scratch_file_open(&copy->file, size, error);
}

void page_copy_close(struct page_copy *copy) {
  if (!copy->buffer)
    return;
  if (copy->file.descriptor >= 0)
    close(copy->file.descriptor);
  g_array_unref(copy->runs);
  g_array_unref(copy->old_runs);
  g_array_unref(copy->hashes);
  g_free(copy->key);
  g_free(copy->buffer);
  *copy = (struct page_copy){0};
}

// If the last pass was abandoned, the pages that it did not reach keep their places too.
void page_copy_begin(struct page_copy *copy) {
  GArray *last = copy->runs, *older = copy->old_runs;
  const uint64_t end =
      last->len ? mp_range_end(g_array_index(last, struct run, last->len - 1).range) : 0;
  for (size_t index = copy->next_old_run; index < older->len; index++) {
    const struct run run = g_array_index(older, struct run, index);
    const uint64_t done = mp_excess(end, run.range.start);
    if (done < run.range.size)
      g_array_append_vals(
          last, &(struct run){{run.range.start + done, run.range.size - done}, run.offset + done},
          1);
  }
  copy->old_runs = last;
  copy->runs = g_array_set_size(older, 0);
  copy->next_old_run = 0;
}

// Finds the place in the file for the first part of `pages`: where the last pass put it, or else
// the file's end.
static struct run find_place(struct page_copy *copy, struct mp_range pages) {
  for (; copy->next_old_run < copy->old_runs->len; copy->next_old_run++) {
    const struct run old = g_array_index(copy->old_runs, struct run, copy->next_old_run);
    if (mp_range_holds(old.range, pages.start))
      return (struct run){{pages.start, MIN(pages.size, mp_range_end(old.range) - pages.start)},
                          old.offset + (pages.start - old.range.start)};
    if (old.range.start > pages.start) {
      pages.size = MIN(pages.size, old.range.start - pages.start);
      break;
    }
  }
  return (struct run){pages, (uint64_t)copy->hashes->len * PAGE};
}

// Returns whether the page differs from the one at `offset` in the file, and remembers its hash.
static bool note_change(struct page_copy *copy, uint64_t offset, const char *page) {
  const page_hash hash = hash_page(copy->key, page);
  if (offset / PAGE == copy->hashes->len) {
    g_array_append_val(copy->hashes, hash);
    return true;
  }
  page_hash *known = &g_array_index(copy->hashes, page_hash, offset / PAGE);
  const bool has_changed = *known != hash;
  *known = hash;
  return has_changed;
}

// Appends the run, or extends the last one.
static void add_run(GArray *runs, struct run run) {
  struct run *last = runs->len ? &g_array_index(runs, struct run, runs->len - 1) : NULL;
  if (last && mp_range_end(last->range) == run.range.start &&
      last->offset + last->range.size == run.offset)
    last->range.size += run.range.size;
  else if (run.range.size)
    g_array_append_val(runs, run);
}

ssize_t page_copy_add(struct page_copy *copy, page_reader *read, void *context,
                      struct mp_range pages, struct stored_image *to, GError **error) {
  struct run run = find_place(copy, (struct mp_range){pages.start, MIN(pages.size, BUFFER_SIZE)});
  const ssize_t got = read(context, run.range.start, copy->buffer, run.range.size);
  run.range.size = mp_round_down((size_t)MAX(got, 0), PAGE);
  // Each turn writes the changed pages up to the next unchanged one.
  for (size_t start = 0, end; start < run.range.size; start = end + PAGE) {
    for (end = start;
         end < run.range.size && note_change(copy, run.offset + end, copy->buffer + end);)
      end += PAGE;
    if (end > start && !scratch_file_write(&copy->file, run.offset + start, copy->buffer + start,
                                           end - start, error))
      return -1;
  }
  add_run(copy->runs, run);
  stored_image_add_data(to, run.range, run.offset);
  return (ssize_t)run.range.size;
}
