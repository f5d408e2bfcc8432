#include "detour/plan.h"

#include "symbolize/debug_files.h"
#include "symbolize/symbols.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

// How far slots may lie from a module, with a margin for the slots' own size. LOWEST_ADDRESS stays
// clear of vm.mmap_min_addr.
#define REACH (((uint64_t)1 << MP_JUMP_REACH_BITS) - MP_MIB)
#define LOWEST_ADDRESS MP_MIB

// Results for each file are cached, since most processes of a run have the same few files.
enum question { WHICH_ALLOCATOR, IS_SUSPECTED };
static GMutex lock;
static GHashTable *answers;

// The key changes if the file is replaced or modified.
static char *key_of(enum question question, const struct stat *file) {
  return g_strdup_printf("%d %lx %lx %lx %lx", question, file->st_dev, file->st_ino,
                         file->st_ctim.tv_sec, file->st_ctim.tv_nsec);
}

static bool recall(enum question question, const struct stat *file, void **answer) {
  g_autofree char *key = key_of(question, file);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  answers = answers ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  return g_hash_table_lookup_extended(answers, key, NULL, answer);
}

// Call after recall() has failed. Returns `answer`.
static void *remember(enum question question, const struct stat *file, void *answer) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  g_hash_table_insert(answers, key_of(question, file), answer);
  return answer;
}

static const struct allocator *allocator_in(const struct elf_file *file, bool is_program,
                                            bool is_attaching) {
  struct stat status;
  void *allocator = NULL;
  if (fstat(file->descriptor, &status) || recall(WHICH_ALLOCATOR, &status, &allocator))
    return allocator;
  g_autoptr(elf_file) debug = is_program ? debug_file_of(file) : NULL;
  return remember(WHICH_ALLOCATOR, &status, allocator_find(file, debug, is_program, is_attaching));
}

bool find_loaded_allocator(const struct live_image *live, const struct image_module *module,
                           bool is_attaching, struct loaded_allocator *found) {
  const bool is_program = module == live->image.program;
  g_autoptr(elf_file) file = open_module(live, module, &found->bias);
  found->extent = module->range;
  found->library = is_program ? NULL : g_intern_string(base_name(module->path));
  found->allocator = file ? allocator_in(file, is_program, is_attaching) : NULL;
  return found->allocator;
}

// Finds the slots that an earlier attachment mapped for this module. Returns 0 if there are none.
static uint64_t find_earlier_area(const struct process_image *image, uint64_t first_entry,
                                  size_t size) {
  FOR_EACH_MODULE(area, image) {
    struct mp_slot slot;
    if (g_str_equal(area->path, "/memfd:" MP_SLOTS_NAME) && area->range.size >= size &&
        image_read(image, area->range.start, &slot, sizeof slot) && slot.entry == first_entry)
      return area->range.start;
  }
  return 0;
}

// Chooses an address for a module's slots, or returns 0. The best is the middle of the largest gap
// below the module, which the kernel will use last. Above the module, only the start of the gap
// below the stack is in the way of neither heap nor stack.
static uint64_t find_room(const struct process_image *image, struct mp_range module, size_t size,
                          size_t areas_so_far) {
  const uint64_t lowest = MAX(LOWEST_ADDRESS, mp_excess(mp_range_end(module), REACH)),
                 spacing = mp_round_up(MP_SLOT_CAPACITY * sizeof(struct mp_slot), MP_PAGE_SIZE),
                 needed = size + 2 * MP_AREA_CAPACITY * spacing;
  uint64_t best = 0, best_size = needed, start = lowest;
  for (size_t index = 0; index < image->regions.count; index++) {
    const struct image_region *above = (const struct image_region *)image->regions.items + index;
    const uint64_t gap = mp_excess(above->range.start, start);
    if (above->range.start <= module.start && gap >= best_size)
      best = mp_round_down(start + gap / 2, MP_PAGE_SIZE), best_size = gap;
    if (!best && g_str_equal(above->path, "[stack]") && gap >= needed &&
        start + needed < module.start + REACH)
      best = start;
    start = MAX(start, mp_range_end(above->range));
  }
  return best ? best + areas_so_far * spacing : 0;
}

static size_t slot_count(const struct mp_detour_plan *plan) {
  size_t count = 0;
  for (size_t index = 0; index < plan->area_count; index++)
    count += plan->areas[index].count;
  return count;
}

// Whether the function in memory begins with the file's bytes, or with our jump.
static bool has_expected_code(const struct process_image *image, const struct mp_slot *slot,
                              const struct prologue *prologue) {
  uint8_t bytes[MP_JUMP_SIZE];
  return image_read(image, slot->entry, bytes, sizeof bytes) &&
         (!memcmp(bytes, prologue->bytes, sizeof bytes) ||
          !memcmp(bytes, slot->jump, sizeof bytes));
}

// Adds the slots of one allocator. Fails if there is no room, or if something else, such as a
// breakpoint, has changed the allocator's code. The mapping functions are left out in that case,
// since libraries for MPI patch those too.
static bool add_area(struct mp_detour_plan *plan, const struct process_image *image,
                     const struct loaded_allocator *loaded, const struct prologue **prologues) {
  const struct prologue *moved = (const struct prologue *)loaded->allocator->prologues->data;
  size_t count = loaded->allocator->prologues->len;
  const size_t first = slot_count(plan), size = count * sizeof(struct mp_slot);
  if (!count || plan->area_count == MP_AREA_CAPACITY || first + count >= MP_SLOT_CAPACITY)
    return !count;
  const uint64_t earlier = find_earlier_area(image, moved->entry + loaded->bias, size),
                 start = earlier ?: find_room(image, loaded->extent, size, plan->area_count);
  for (size_t index = 0; index < count; index++) {
    struct mp_slot *slot = &plan->slots[first + index];
    slot->keeps_registers = !loaded->allocator->name;
    prologue_fill_slot(&moved[index], loaded->bias, start + index * sizeof *slot, slot);
    if (!start || !has_expected_code(image, slot, &moved[index])) {
      count = start && moved[index].function >= MP_FUNCTION_COUNT
                  ? index - (moved[index].function - MP_FUNCTION_COUNT)
                  : 0;
      memset(&plan->slots[first + count], 0, size - count * sizeof *slot);
      if (!count)
        return false;
      break;
    }
    if (prologues)
      prologues[first + index] = &moved[index];
  }
  plan->areas[plan->area_count++] = (struct mp_area){start, (uint32_t)count, earlier != 0};
  return true;
}

static uint64_t biased(const struct loaded_allocator *loaded, uint64_t address) {
  return address ? address + loaded->bias : 0;
}

static void describe_built_in(struct mp_detour_plan *plan, const struct loaded_allocator *loaded) {
  const struct allocator *allocator = loaded->allocator;
  g_snprintf(plan->allocator, sizeof plan->allocator, "%s%s",
             allocator->name ?: "the program's own", allocator->name ? ", built in" : "");
  plan->is_built_in = true;
  plan->class_size = biased(loaded, allocator->class_size);
  plan->control = biased(loaded, allocator->control);
  for (; allocator->code && plan->code_count < allocator->code->len; plan->code_count++) {
    plan->code[plan->code_count] =
        g_array_index(allocator->code, struct mp_range, plan->code_count);
    plan->code[plan->code_count].start += loaded->bias;
  }
}

static void add_suspect(struct mp_detour_plan *plan, struct mp_range module) {
  if (plan->suspect_count == MP_SUSPECT_CAPACITY)
    plan->is_incomplete = true;
  else
    plan->suspects[plan->suspect_count++] = module;
}

// Every process has glibc's allocator, so the plan names any other allocator in preference.
void plan_lay_out(struct mp_detour_plan *plan, const struct process_image *image,
                  const struct loaded_allocator *allocators, size_t count,
                  const struct prologue **prologues) {
  for (const struct loaded_allocator *loaded = allocators; loaded < allocators + count; loaded++) {
    const bool is_glibc = !g_strcmp0(loaded->allocator->name, "glibc");
    plan->is_incomplete |=
        !add_area(plan, image, loaded, prologues) | loaded->allocator->is_incomplete;
    plan->visit_blocks = plan->visit_blocks ?: biased(loaded, loaded->allocator->visit_blocks);
    if (loaded->allocator->is_suspected)
      add_suspect(plan, loaded->extent);
    if (!loaded->allocator->is_present)
      continue;
    if (!loaded->library)
      describe_built_in(plan, loaded);
    else if (!plan->is_built_in && (!is_glibc || !*plan->allocator))
      g_strlcpy(plan->allocator, is_glibc ? "glibc" : loaded->library, sizeof plan->allocator);
  }
  for (const struct loaded_allocator *loaded = allocators; loaded < allocators + count; loaded++)
    if (loaded->library && loaded->allocator->name &&
        strcmp(loaded->allocator->name, "glibc") != 0 && plan->code_count < MP_CODE_CAPACITY)
      plan->code[plan->code_count++] = loaded->extent;
}

static bool is_suspected(const struct live_image *live, const struct image_module *library) {
  g_autofree char *path = g_strconcat("root", library->path, NULL);
  struct stat status;
  void *answer;
  const bool has_key = !fstatat(live->folder, path, &status, AT_SYMLINK_NOFOLLOW) &&
                       status.st_ino == library->first->inode;
  if (has_key && recall(IS_SUSPECTED, &status, &answer))
    return answer;
  uint64_t bias;
  g_autoptr(elf_file) file = open_module(live, library, &bias);
  answer = GINT_TO_POINTER(file && library_may_have_allocator(file));
  return has_key && file ? remember(IS_SUSPECTED, &status, answer) : answer;
}

// Most processes of a run execute a few programs with no built-in allocator. The cache then saves
// opening the file.
static bool find_in_program(const struct live_image *live, const struct image_module *program,
                            struct loaded_allocator *loaded) {
  struct stat status;
  void *recalled;
  return program && !fstatat(live->folder, "exe", &status, 0) &&
         (!recall(WHICH_ALLOCATOR, &status, &recalled) || recalled) &&
         find_loaded_allocator(live, program, false, loaded);
}

struct mp_detour_plan *plan_for_program(int folder) {
  struct live_image live = {.folder = 0};
  if (!live_image_open(&live, folder, O_RDONLY))
    return NULL;
  const struct image_module *program = live.image.program;
  struct mp_detour_plan *plan = g_aligned_alloc0(1, sizeof *plan, _Alignof(struct mp_detour_plan));
  struct loaded_allocator loaded;
  const bool has_allocator = find_in_program(&live, program, &loaded);
  if (has_allocator)
    plan_lay_out(plan, &live.image, &loaded, 1, NULL);
  FOR_EACH_MODULE(module, &live.image) {
    if (module != program && *module->path == '/' && is_suspected(&live, module))
      add_suspect(plan, module->range);
  }
  live_image_close(&live);
  if (!has_allocator && !plan->suspect_count)
    g_clear_pointer(&plan, g_aligned_free);
  return plan;
}

void plan_give_up(struct mp_detour_plan *plan) {
  memset(plan->slots, 0, sizeof plan->slots);
  plan->area_count = 0;
  plan->is_incomplete |= plan->is_built_in;
}
