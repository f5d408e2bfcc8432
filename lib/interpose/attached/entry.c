// The entry point of the runtime that `memprof attach` loads into a running process. It starts and
// clears sessions; see protocol/remote_call.h.
//
// The library is never unloaded. Instead, clearing resets its variables to their state after
// loading. Each thread clears its own per-thread variables when it first sees a new session.

#include "base/bytes.h"
#include "blocks/place.h"
#include "interpose/attached/mapping_hooks.h"
#include "interpose/detour/detours.h"
#include "interpose/detour/jemalloc_hooks.h"
#include "interpose/detour/presence.h"
#include "interpose/preload/isolation.h"
#include "interpose/preload/rounding.h"
#include "interpose/preload/sampling_switch.h"
#include "interpose/preload/tracking.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "os/process.h"
#include "protocol/remote_call.h"
#include "recorder/mappings.h"
#include "recorder/thread_name.h"
#include "runtime/collector_client.h"
#include "runtime/missed_calls.h"
#include "runtime/options.h"
#include "runtime/scan_facts.h"
#include "runtime/start.h"

#include <link.h>
#include <sys/mman.h>

// Clearing leaves this struct and the thread table alone.
static struct {
  struct mp_range image, data, zeros;
  char first_data[16 * MP_KIB];
} preserved;

static bool is_used;

void mp_preload_start(void) {}

static void clear_bytes(uintptr_t start, uintptr_t end) {
  for (volatile char *byte = (char *)start; byte < (char *)end; byte++)
    *byte = 0; // NOLINT(clang-analyzer-security.ArrayBound): it spans many variables.
}

static void clear_pages(uintptr_t start, uintptr_t end) {
  const uintptr_t low = mp_round_up(start, MP_PAGE_SIZE), high = mp_round_down(end, MP_PAGE_SIZE);
  const bool is_given_back = low < high && mp_map_discard((void *)low, high - low);
  clear_bytes(start, is_given_back ? low : end);
  clear_bytes(is_given_back ? high : end, end);
}

static void copy_bytes(volatile char *to, const char *from, size_t size) {
  while (size--)
    *to++ = *from++;
}

MP_COLD bool mp_session_join(void) {
  const uint64_t session = MP_ACQUIRE(mp_wiped.session);
  struct mp_attached_thread *thread = mp_attached_thread();
  if (!session || !thread->pointer)
    return false;
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  if (thread->known_session != session + 1 || thread->id != mp_thread_id())
    clear_bytes((uintptr_t)thread->variables,
                (uintptr_t)thread->variables + sizeof thread->variables);
  thread->id = (uint32_t)mp_thread_id();
  thread->known_session = session + 1;
  if (thread->id == (uint32_t)mp_process_id())
    mp_stack_probes_start();
  mp_signals_restore(mask);
  return true;
}

static void end_session(void) { MP_STORE(mp_wiped.session, 0); }

static void clear(void) {
  mp_jemalloc_hooks_remove();
  if (mp_wiped.has_session_memory && mp_watches_are_on) {
    mp_watches_end();
    mp_mappings_unmark();
  }
  if (mp_wiped.has_session_memory)
    mp_map_drop_all();
  copy_bytes((char *)preserved.data.start, preserved.first_data, preserved.data.size);
  const struct mp_range own = {(uintptr_t)&preserved, sizeof preserved},
                        table = {(uintptr_t)&mp_thread_table, sizeof mp_thread_table},
                        lower = own.start < table.start ? own : table,
                        higher = own.start < table.start ? table : own;
  clear_pages(preserved.zeros.start, lower.start);
  clear_pages(mp_range_end(lower), higher.start);
  clear_pages(mp_range_end(higher), mp_range_end(preserved.zeros));
}

// Finds this library's writable data, and saves a copy for clear(). The data is the last PT_LOAD
// segment, without the RELRO part at its start.
static int describe_self(struct dl_phdr_info *module, size_t size, void *unused) {
  (void)size, (void)unused;
  uintptr_t start = 0, zeros = 0, end = 0, is_self = false;
  for (const Elf64_Phdr *header = module->dlpi_phdr;
       header < module->dlpi_phdr + module->dlpi_phnum; header++) {
    const uintptr_t address = module->dlpi_addr + header->p_vaddr;
    is_self |= header->p_type == PT_DYNAMIC && address == (uintptr_t)_DYNAMIC;
    if (header->p_type == PT_LOAD)
      zeros = address + header->p_filesz, end = address + header->p_memsz;
    if (header->p_type == PT_LOAD || header->p_type == PT_GNU_RELRO)
      start = mp_max(start, header->p_type == PT_LOAD ? address : address + header->p_memsz);
  }
  if (!is_self || zeros - start > sizeof preserved.first_data || !mp_thread_table_start())
    return false;
  preserved.image = (struct mp_range){module->dlpi_addr, end - module->dlpi_addr};
  preserved.data = (struct mp_range){start, zeros - start};
  preserved.zeros = (struct mp_range){zeros, end - zeros};
  copy_bytes(preserved.first_data, (const char *)start, preserved.data.size);
  return true;
}

// Every process has glibc's allocator, and the plan may have one other.
static void start_isolation(void) {
  const struct link_map *libc = mp_loaded_libc().map, *library = libc;
  bool is_alone = !mp_detour_plan.is_built_in && !mp_detour_plan.is_incomplete;
  for (const struct mp_slot *slot = mp_detour_plan.slots; slot->entry && mp_watch_capacity();
       slot++) {
    const struct link_map *module = mp_loaded_object_at((void *)slot->entry).map;
    is_alone &= module == libc || module == library || library == libc;
    library = module == libc ? library : module;
  }
  mp_isolation_start(is_alone ? library : NULL, library == libc);
}

// Runs as a callback of dl_iterate_phdr(), so that no module is loaded or unloaded meanwhile.
static int start_recorder(struct dl_phdr_info *module, size_t size, void *granule) {
  (void)module, (void)size;
  mp_mapping_hooks_start();
  mp_rounding_use(mp_detour_plan.class_size);
  mp_runtime_attach(&(struct mp_program){.is_attached = true,
                                         .allocator_name = mp_detour_plan.allocator,
                                         .store = &mp_address_table,
                                         .start_sampling = mp_sampling_switch},
                    granule, end_session);
  if (mp_runtime_started)
    start_isolation();
  return true;
}

// After mlockall(MCL_FUTURE), all that we map would count against the program's RLIMIT_MEMLOCK.
// That state is detected by mapping a page, since the kernel refuses to discard a locked one.
static void avoid_locked_memory(void) {
  const long page = MP_SYSTEM(mmap, NULL, MP_PAGE_SIZE, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const bool is_locked = mp_system_failed(page) || !mp_map_discard((void *)page, MP_PAGE_SIZE);
  if (!mp_system_failed(page))
    MP_SYSTEM(munmap, page, MP_PAGE_SIZE);
  mp_map_set_future_locked(is_locked);
  if (is_locked)
    MP_SYSTEM(munlock, preserved.image.start, preserved.image.size);
  if (is_locked && !MP_LOAD(mp_thread_table.count))
    mp_map_discard(&mp_thread_table, sizeof mp_thread_table);
}

static enum mp_outcome start(void) {
  is_used = true;
  avoid_locked_memory();
  mp_collector_want_plan(&mp_detour_plan);
  mp_map_keep_all_from_children();
  mp_wiped.has_session_memory = true;
  void *granule = mp_collector_receive_ledger();
  const int error = granule ? mp_detours_map_slots() : ENOMEM;
  if (error)
    return error == EEXIST ? MP_OUTCOME_NO_PLACE : MP_OUTCOME_FAILED;
  mp_options.sample_interval = (int64_t)mp_detour_plan.sample_interval;
  mp_options.malloc_context_size =
      (int64_t)mp_detour_plan.depth_limit ?: mp_options.malloc_context_size;
  dl_iterate_phdr(start_recorder, granule);
  if (!mp_runtime_started)
    return MP_OUTCOME_FAILED;
  mp_preload_mode = mp_detour_plan.sample_interval ? MP_PRELOAD_SAMPLING : MP_PRELOAD_EVERY_BLOCK;
  mp_scan_facts.store = mp_store_place(); // For `attach --inspect`.
  mp_map_end_start_up();
  mp_sees_every_release = true;
  mp_least_spacing = mp_text_equal(mp_detour_plan.allocator, "glibc") ? MP_SMALLEST_GLIBC_CHUNK : 0;
  if (mp_detour_plan.is_incomplete)
    mp_note_missed_calls();
  mp_jemalloc_hooks_install();
  return MP_OUTCOME_DONE;
}

void mp_attached_entry(struct mp_remote_call *call);

// Recording begins later, when the tool writes the detours and stores the session's number.
void mp_attached_entry(struct mp_remote_call *call) {
  call->entry = (uintptr_t)mp_attached_entry;
  call->session = (uintptr_t)&mp_wiped.session;
  call->thread_table = (uintptr_t)&mp_thread_table;
  if (!preserved.zeros.size && !dl_iterate_phdr(describe_self, NULL))
    call->outcome = MP_OUTCOME_FAILED;
  else if (call->operation == MP_REMOTE_CLEAR)
    clear(), call->outcome = MP_OUTCOME_DONE;
  else if (is_used)
    call->outcome = mp_wiped.has_session_memory && mp_collector_is_running() ? MP_OUTCOME_BUSY
                                                                             : MP_OUTCOME_STALE;
  else if ((call->outcome = start()) != MP_OUTCOME_DONE)
    clear();
  call->has_allocator_hooks = mp_jemalloc_hooks_are_installed();
}
