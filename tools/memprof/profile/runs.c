#include "profile/runs.h"

#include "profile/processes.h"
#include "support/units.h"

#include <signal.h>

// How `timeout` reports that the time ran out, and how a shell reports a signal.
enum { TIMEOUT_STATUS = 124, SIGNAL_STATUS = 128, LAST_STANDARD_SIGNAL = 31 };

struct image {
  struct memprof_run run;
  uint64_t command; // A hash.
  bool is_launcher, is_timeout;
  bool is_named_as_test, is_test_runner;
};

static const char *const launchers[] = {"sh",    "ash",   "bash", "busybox", "csh", "dash",
                                        "fish",  "ksh",   "mksh", "tcsh",    "zsh", "make",
                                        "gmake", "ninja", "find", "xargs",   NULL};

static const char *const test_runners[] = {"ctest", "meson", NULL};

GArray *images_new(void) { return g_array_new(FALSE, FALSE, sizeof(struct image)); }

void images_add(GArray *images, const struct raw_parts *parts) {
  g_autofree char *program = program_of(parts);
  struct image image = {parts->run,
                        1,
                        g_strv_contains(launchers, program + (*program == '-')),
                        g_str_equal(program, "timeout"),
                        strcasestr(program, "test") && !strcasestr(program, "latest"),
                        g_strv_contains(test_runners, program)};
  for (size_t at = 0; at < parts->command.size; at++)
    image.command = hash_add(image.command, parts->command.start[at]);
  g_array_append_val(images, image);
}

static const struct image *image_at(const GArray *images, size_t index) {
  return &g_array_index(images, struct image, index);
}

static int compare_process(const struct memprof_run *run, uint64_t run_id, uint64_t process_id) {
  return COMPARE(run->run_id, run_id) ?: COMPARE(run->process_id, process_id);
}

static bool is_replaced(const struct memprof_run *run) { return run->flags & MEMPROF_RUN_REPLACED; }

// Sorts the program images of each process together, oldest first.
static int compare_images(const void *left, const void *right) {
  const struct memprof_run *first = left, *second = right;
  return compare_process(first, second->run_id, second->process_id)
             ?: COMPARE(first->clock_at_start, second->clock_at_start)
                    ?: is_replaced(second) - is_replaced(first);
}

static uint64_t end_time(const struct memprof_run *run) {
  return saturating_add(run->clock_at_start, run->duration);
}

// The program image that the child's parent was running when the child ended, or NULL.
static const struct image *parent_of(const GArray *images, const struct memprof_run *child) {
  size_t low = 0;
  for (size_t high = images->len; low < high;) {
    const size_t middle = low + (high - low) / 2;
    if (compare_process(&image_at(images, middle)->run, child->run_id, child->parent_id) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  const struct image *found = NULL;
  for (; child->parent_id && low < images->len; low++) {
    const struct image *image = image_at(images, low);
    if (compare_process(&image->run, child->run_id, child->parent_id) ||
        (found && image->run.clock_at_start >= end_time(child)))
      break;
    found = image;
  }
  return found;
}

static const struct image *last_image(const GArray *images, const struct image *image) {
  while (is_replaced(&image->run) && image + 1 < image_at(images, images->len) &&
         !compare_process(&image[1].run, image->run.run_id, image->run.process_id))
    image++;
  return image;
}

// The signal that ended the process, or that it reports in its exit status as a shell does.
// Otherwise 0.
static uint64_t signal_of(const struct memprof_run *run) {
  if (run->fatal_signal || run->end != MEMPROF_END_EXIT)
    return run->fatal_signal;
  if (run->circumstances & MEMPROF_PROCESS_IN_CRASH_HANDLER)
    return SIGABRT;
  return run->exit_status > SIGNAL_STATUS &&
                 run->exit_status <= SIGNAL_STATUS + LAST_STANDARD_SIGNAL
             ? run->exit_status - SIGNAL_STATUS
             : 0;
}

static bool asks_to_stop(uint64_t number) {
  return number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGPIPE ||
         number == SIGUSR1 || number == SIGUSR2;
}

// Whether the signal reports an invalid access or division. A program that means to die calls
// abort() or traps instead.
static bool is_fault(uint64_t number) {
  return number == SIGSEGV || number == SIGBUS || number == SIGFPE;
}

// Whether the signal is that of abort() or of a trap, as after a failed assertion.
static bool is_abort(uint64_t number) {
  return number == SIGABRT || number == SIGILL || number == SIGTRAP;
}

// Whether the child's parent is a test, by its name or by what started it. `parent` may be NULL.
static bool is_child_of_test(const GArray *images, const struct image *child,
                             const struct image *parent) {
  if (child->run.circumstances & MEMPROF_PROCESS_IN_DEATH_TEST)
    return true;
  if (!parent)
    return child->is_named_as_test; // A fork has its parent's name.
  const struct image *starter = parent_of(images, &parent->run);
  return parent->is_named_as_test || parent->is_test_runner || (starter && starter->is_test_runner);
}

// Whether the child's death was expected. If its parent died of a signal too, the parent's own
// death decides.
static bool was_meant_to_die(const GArray *images, const struct image *child) {
  if (child->run.circumstances & MEMPROF_PROCESS_ORPHANED ||
      (is_fault(signal_of(&child->run)) &&
       !(child->run.circumstances & MEMPROF_PROCESS_IN_DEATH_TEST)))
    return false;
  const struct image *parent = parent_of(images, &child->run);
  const bool is_fork = child->run.circumstances & MEMPROF_PROCESS_FORKED;
  if ((!parent && !is_fork) ||
      ((is_fork ? child : parent)->is_launcher && !asks_to_stop(signal_of(&child->run))))
    return false;
  if (is_abort(signal_of(&child->run)) && !is_child_of_test(images, child, parent))
    return false;
  if (!parent) // The parent allocated nothing. Had it crashed, it would have left a profile.
    return true;
  const struct memprof_run *last = &last_image(images, parent)->run;
  return last != &child->run &&
         (signal_of(last) || (last->end == MEMPROF_END_EXIT && !last->exit_status));
}

static enum memprof_completion completion_of(const GArray *images, const struct image *image) {
  const struct memprof_run *run = &image->run;
  if (run->completion)
    return MIN(run->completion, MEMPROF_TIMED_OUT);
  if (run->circumstances & MEMPROF_PROCESS_TIMED_OUT)
    return MEMPROF_TIMED_OUT;
  if (run->end == MEMPROF_END_EXIT && run->exit_status == TIMEOUT_STATUS &&
      (image->is_timeout || !was_meant_to_die(images, image)))
    return MEMPROF_TIMED_OUT;
  return signal_of(run) && !was_meant_to_die(images, image) ? MEMPROF_CRASHED : MEMPROF_COMPLETED;
}

// Without `memprof run` there is no run id, so each tree of processes counts as a run.
static uint64_t count_trees(const GArray *images) {
  g_autoptr(GHashTable) roots = g_hash_table_new(NULL, NULL);
  for (size_t index = 0; index < images->len; index++) {
    const struct memprof_run *run = &image_at(images, index)->run;
    if (run->run_id || !run->process_id || parent_of(images, run))
      continue;
    // In a container, each run may have the same process id.
    g_hash_table_add(roots, GSIZE_TO_POINTER(run->circumstances & MEMPROF_PROCESS_FORKED
                                                 ? run->parent_id
                                             : is_replaced(run) ? 0
                                                                : run->identity ?: run->process_id));
  }
  return g_hash_table_size(roots) - g_hash_table_contains(roots, NULL);
}

// A run's command is that of its first process. A merge keeps only the command with the highest
// peak, so it is compared with every other input.
static void count_runs(const GArray *images, struct memprof_run *sum) {
  g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL),
                        commands = g_hash_table_new(NULL, NULL),
                        run_commands = g_hash_table_new(NULL, NULL);
  uint64_t count = count_trees(images), repeated = 0;
  bool is_known = true;
  FOR_EACH_IN(images, image, image) {
    void *const run_id = GSIZE_TO_POINTER(image->run.run_id);
    const struct image *first = g_hash_table_lookup(firsts, run_id);
    if (image->run.process_id)
      g_hash_table_add(commands, GSIZE_TO_POINTER(image->command));
    if (run_id && (!first || image->run.clock_at_start < first->run.clock_at_start))
      g_hash_table_insert(firsts, run_id, (void *)image);
    is_known &= run_id || image->run.parent_id || image->run.run_count;
  }
  GHashTableIter each;
  g_hash_table_iter_init(&each, firsts);
  for (void *first; g_hash_table_iter_next(&each, NULL, &first); count++)
    repeated +=
        !g_hash_table_add(run_commands, GSIZE_TO_POINTER(((const struct image *)first)->command));
  FOR_EACH_IN(images, image, merge) {
    // LLVM's profiles have no process count.
    if (merge->run.process_id || !merge->run.process_count)
      continue;
    add_to(&count, merge->run.run_count);
    add_to(&repeated, merge->run.repeated_runs);
    add_to(&repeated, !g_hash_table_add(commands, GSIZE_TO_POINTER(merge->command)));
  }
  sum->run_count = is_known ? count : 0;
  sum->repeated_runs = repeated;
}

void judge_runs(GArray *images, struct memprof_run *sum) {
  g_array_sort(images, compare_images);
  sum->completion = MEMPROF_COMPLETED;
  for (size_t index = 0; index < images->len; index++) {
    const enum memprof_completion own = completion_of(images, image_at(images, index));
    sum->completion = MAX(sum->completion, own);
  }
  count_runs(images, sum);
}
