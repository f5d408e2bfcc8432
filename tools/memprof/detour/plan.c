#include "detour/plan.h"

#include "symbolize/debug_files.h"
#include "symbolize/symbols.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define REACH (((uint64_t)1 << MP_JUMP_REACH_BITS) - MP_MIB)
#define LOWEST_ADDRESS MP_MIB

static GMutex lock;
static GHashTable *known; // From a file's stamp to its allocator, or NULL.

static char *stamp_of(const struct stat *status) {
  return g_strdup_printf("%lx %lx %lx %lx", status->st_dev, status->st_ino, status->st_ctim.tv_sec,
                         status->st_ctim.tv_nsec);
}

static bool recall(const struct stat *status, void **allocator) {
  g_autofree char *stamp = stamp_of(status);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  known = known ?: g_hash_table_new(g_str_hash, g_str_equal);
  return g_hash_table_lookup_extended(known, stamp, NULL, allocator);
}

static const struct allocator *allocator_in(const struct elf_file *file, bool is_program,
                                            bool is_attaching) {
  struct stat status;
  void *allocator = NULL;
  if (fstat(file->descriptor, &status) || recall(&status, &allocator))
    return allocator;
  g_autoptr(elf_file) debug = is_program ? debug_file_of(file) : NULL;
  allocator = allocator_find(file, debug, is_program, is_attaching);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  g_hash_table_insert(known, stamp_of(&status), allocator);
  return allocator;
}

bool find_loaded_allocator(const struct address_space *space, const struct loaded_module *module,
                           bool is_attaching, struct loaded_allocator *found) {
  const bool is_program = module == module_of_kind(space, AT_ENTRY);
  g_autoptr(elf_file) file = open_module(space, module, &found->bias);
  found->extent = (struct mp_range){module->first->start, module->end - module->first->start};
  found->library = is_program ? NULL : g_intern_string(base_name(module->first->path));
  found->allocator = file ? allocator_in(file, is_program, is_attaching) : NULL;
  return found->allocator;
}

static uint64_t find_earlier_area(const struct address_space *space, uint64_t first_entry,
                                  size_t size) {
  FOR_EACH_MODULE(area, space) {
    struct mp_slot slot;
    if (g_str_equal(area->first->path, "/memfd:" MP_SLOTS_NAME) &&
        area->end - area->first->start >= size &&
        memory_read(space, area->first->start, &slot, sizeof slot) && slot.entry == first_entry)
      return area->first->start;
  }
  return 0;
}

// The middle of the largest gap below the module, which the kernel will give away last. Above it,
// only right below the stack's gap is in the way of neither heap nor stack.
static uint64_t find_room(const struct address_space *space, struct mp_range module, size_t size,
                          size_t areas_so_far) {
  const uint64_t lowest = MAX(LOWEST_ADDRESS, mp_excess(mp_range_end(module), REACH)),
                 spacing = mp_round_up(MP_SLOT_CAPACITY * sizeof(struct mp_slot), MP_PAGE_SIZE),
                 needed = size + 2 * MP_AREA_CAPACITY * spacing;
  uint64_t best = 0, best_size = needed, start = lowest;
  for (size_t index = 0; index < space->mappings->len; index++) {
    const struct mapping *above = &g_array_index(space->mappings, struct mapping, index);
    const uint64_t gap = mp_excess(above->start, start);
    if (above->start <= module.start && gap >= best_size)
      best = mp_round_down(start + gap / 2, MP_PAGE_SIZE), best_size = gap;
    if (!best && g_str_equal(above->path, "[stack]") && gap >= needed &&
        start + needed < module.start + REACH)
      best = start;
    start = MAX(start, above->end);
  }
  return best ? best + areas_so_far * spacing : 0;
}

static size_t slot_count(const struct mp_detour_plan *plan) {
  size_t count = 0;
  for (size_t index = 0; index < plan->area_count; index++)
    count += plan->areas[index].count;
  return count;
}

static bool has_begun_with(const struct address_space *space, const struct mp_slot *slot,
                           const struct prologue *prologue) {
  uint8_t bytes[MP_JUMP_SIZE];
  return memory_read(space, slot->entry, bytes, sizeof bytes) &&
         (!memcmp(bytes, prologue->bytes, sizeof bytes) ||
          !memcmp(bytes, slot->jump, sizeof bytes));
}

// Something else, such as a breakpoint, may have changed the code.
static bool add_area(struct mp_detour_plan *plan, const struct address_space *space,
                     const struct loaded_allocator *loaded, const struct prologue **prologues) {
  const struct prologue *moved = (const struct prologue *)loaded->allocator->prologues->data;
  const size_t count = loaded->allocator->prologues->len, first = slot_count(plan),
               size = count * sizeof(struct mp_slot);
  if (!count || plan->area_count == MP_AREA_CAPACITY || first + count >= MP_SLOT_CAPACITY)
    return !count;
  const uint64_t earlier = find_earlier_area(space, moved->entry + loaded->bias, size),
                 start = earlier ?: find_room(space, loaded->extent, size, plan->area_count);
  for (size_t index = 0; index < count; index++) {
    struct mp_slot *slot = &plan->slots[first + index];
    slot->keeps_registers = !loaded->allocator->name;
    prologue_fill_slot(&moved[index], loaded->bias, start + index * sizeof *slot, slot);
    if (!start || !has_begun_with(space, slot, &moved[index])) {
      memset(&plan->slots[first], 0, size);
      return false;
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

// Every process has glibc's, so any other is the one to name.
void plan_lay_out(struct mp_detour_plan *plan, const struct address_space *space,
                  const struct loaded_allocator *allocators, size_t count,
                  const struct prologue **prologues) {
  for (const struct loaded_allocator *loaded = allocators; loaded < allocators + count; loaded++) {
    const bool is_glibc = !g_strcmp0(loaded->allocator->name, "glibc");
    plan->is_incomplete |=
        !add_area(plan, space, loaded, prologues) | loaded->allocator->is_incomplete;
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
}

// Most processes of a run have the same few libraries, so each file is opened once.
static bool is_suspected(const struct address_space *space, const struct loaded_module *library) {
  static GHashTable *answers; // From a file's stamp.
  g_autofree char *path = g_strconcat("root", library->first->path, NULL), *stamp = NULL;
  struct stat status;
  void *answer;
  if (!fstatat(space->folder, path, &status, AT_SYMLINK_NOFOLLOW) &&
      status.st_ino == library->first->inode) {
    stamp = stamp_of(&status);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    answers = answers ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (g_hash_table_lookup_extended(answers, stamp, NULL, &answer))
      return answer;
  }
  uint64_t bias;
  g_autoptr(elf_file) file = open_module(space, library, &bias);
  answer = GINT_TO_POINTER(file && library_may_have_allocator(file));
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  if (stamp && file)
    g_hash_table_insert(answers, g_steal_pointer(&stamp), answer);
  return answer;
}

// Most processes of a run are of a few programs that have none.
static bool find_in_program(const struct address_space *space, const struct loaded_module *program,
                            struct loaded_allocator *loaded) {
  struct stat status;
  void *recalled;
  return program && !fstatat(space->folder, "exe", &status, 0) &&
         (!recall(&status, &recalled) || recalled) &&
         find_loaded_allocator(space, program, false, loaded);
}

struct mp_detour_plan *plan_for_program(int folder) {
  g_auto(address_space) space = {0};
  if (!address_space_open(&space, folder, O_RDONLY))
    return NULL;
  const struct loaded_module *program = module_of_kind(&space, AT_ENTRY);
  struct mp_detour_plan *plan = g_aligned_alloc0(1, sizeof *plan, _Alignof(struct mp_detour_plan));
  struct loaded_allocator loaded;
  const bool has_allocator = find_in_program(&space, program, &loaded);
  if (has_allocator)
    plan_lay_out(plan, &space, &loaded, 1, NULL);
  FOR_EACH_MODULE(module, &space) {
    if (module != program && *module->first->path == '/' && is_suspected(&space, module))
      add_suspect(plan,
                  (struct mp_range){module->first->start, module->end - module->first->start});
  }
  if (!has_allocator && !plan->suspect_count)
    g_clear_pointer(&plan, g_aligned_free);
  return plan;
}

void plan_give_up(struct mp_detour_plan *plan) {
  memset(plan->slots, 0, sizeof plan->slots);
  plan->area_count = 0;
  plan->is_incomplete |= plan->is_built_in;
}
