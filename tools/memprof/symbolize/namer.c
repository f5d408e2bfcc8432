#include "symbolize/namer.h"

#include "profile/generated_code.h"
#include "symbolize/frame_typing.h"
#include "symbolize/lookup.h"
#include "symbolize/memory_need.h"
#include "symbolize/name_cache.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPEN_LIMIT = 48 };

struct open_module {
  const char *identity;
  struct located located;
  struct debug_info *info;
  struct frame_typer *typer; // Made on first use. It needs `info`.
  struct stat stamp;         // Of the binary, as it was opened.
  char *cache_key;           // NULL unless the names are cached on disk.
};

struct namer {
  GMutex lock; // Guards the rest.
  struct locator *locator;
  module_finder *find;
  void *context;
  GHashTable *table;
  GHashTable *improvable; // The identities of modules whose DWARF was left unread.
  bool is_for_one;        // For a single profile: improve its names, and keep no file open.
  GQueue open;            // Of open_module, the most recently used first.
};

// Handles SIGBUS. A build may truncate a file while it is mapped here. Reading zeros, and
// discarding the names afterwards, is better than dying along with the profiled command.
static void map_zeros(int number, siginfo_t *fault, void *unused) {
  const size_t page = (size_t)getpagesize();
  (void)unused;
  if (fault->si_code != BUS_ADRERR ||
      mmap((char *)fault->si_addr - (uintptr_t)fault->si_addr % page, page, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
    signal(number, SIG_DFL);
}

struct namer *namer_new(const struct search_places *places, const struct profile *profile,
                        module_finder *find, void *context) {
  struct namer *self = g_new0(struct namer, 1);
  self->locator = locator_new(places, profile, NULL);
  self->find = find;
  self->context = context;
  self->is_for_one = profile;
  self->improvable = g_hash_table_new(NULL, NULL);
  self->table = profile ? profile->symbol_table : symbol_table_new();
  return self;
}

static bool has_changed(const struct open_module *open) {
  struct stat now;
  return fstat(open->located.binary->descriptor, &now) || now.st_size != open->stamp.st_size ||
         memcmp(&now.st_mtim, &open->stamp.st_mtim, sizeof now.st_mtim) != 0;
}

static void close_info(struct open_module *open) {
  g_clear_pointer(&open->typer, frame_typer_free);
  g_clear_pointer(&open->info, debug_info_close);
}

static void close_module(struct open_module *open) {
  close_info(open);
  located_clear(&open->located);
  g_free(open->cache_key);
  g_free(open);
}

// A thread that is naming frames may take long, and is not waited for.
void namer_close_modules(struct namer *self) {
  if (!g_mutex_trylock(&self->lock))
    return;
  while (self->open.length)
    close_module(g_queue_pop_tail(&self->open));
  g_mutex_unlock(&self->lock);
}

static int has_other_identity(const void *open, const void *identity) {
  return ((const struct open_module *)open)->identity != identity;
}

// Takes the module off the queue, or opens it. The caller puts it back.
static struct open_module *take_module(struct namer *self, const struct module *module,
                                       int program) {
  GList *link = g_queue_find_custom(&self->open, module->identity, has_other_identity);
  struct open_module *open = link ? link->data : NULL;
  if (link)
    g_queue_delete_link(&self->open, link);
  if (open && !has_changed(open))
    return open;
  g_clear_pointer(&open, close_module);
  open = g_new0(struct open_module, 1);
  open->identity = module->identity;
  open->located =
      self->find ? self->find(self->context, module) : locator_find(self->locator, module);
  if (!open->located.binary && !self->find) {
    located_clear(&open->located);
    open->located = locate_in_program(program, module);
  }
  if (!open->located.binary || fstat(open->located.binary->descriptor, &open->stamp))
    g_clear_pointer(&open, close_module);
  // Names that the table has already may be from a profile, or from another file with this id.
  else if (!self->is_for_one && !g_hash_table_contains(self->table, module->identity))
    open->cache_key = name_cache_key(&open->located);
  return open;
}

// Looks up the names and types that the table lacks, or that the module's files have better.
static void look_up(struct namer *self, const struct module *module, const GArray *keys,
                    struct stack_tops *tops, struct open_module *open, bool skips_dwarf) {
  const enum memprof_name_source known = worst_source(self->table, module, keys),
                                 offered = source_of(&open->located);
  if (!(offered > known || (offered == known && !skips_dwarf && stack_tops_need(tops, module))) ||
      !(open->info || has_room_for_symbols(open->located.debug ?: open->located.binary)))
    return;
  open->info =
      open->info ?: (skips_dwarf ? debug_info_open_symbols : debug_info_open)(&open->located);
  look_up_names(self->table, module, keys, &open->located, open->info);
  if (offered > known && (known || g_hash_table_contains(self->improvable, module->identity)))
    stack_tops_renew(tops);
  if (debug_info_skips_dwarf(open->info))
    return;
  if (stack_tops_need(tops, module)) {
    open->typer = open->typer ?: frame_typer_new(&open->located, open->info);
    stack_tops_examine(tops, module, open->typer);
  }
  if (open->cache_key && !debug_info_gap(open->info))
    name_cache_store(open->cache_key, self->table, module, &open->located);
}

static void name_module(struct namer *self, const struct module *module, const GArray *keys,
                        struct stack_tops *tops, const struct named_profile *job) {
  const enum memprof_name_source known = worst_source(self->table, module, keys);
  const bool may_improve =
      self->is_for_one ||
      (!job->skips_dwarf && g_hash_table_contains(self->improvable, module->identity));
  const bool lacks_types = !job->skips_dwarf && stack_tops_need(tops, module);
  struct open_module *open =
      !lacks_types && (known == MEMPROF_NAMED_BY_DWARF || (known && !may_improve))
          ? NULL
          : take_module(self, module, job->program);
  if (!open)
    return;
  if (open->cache_key && !g_hash_table_contains(self->table, module->identity)) {
    name_cache_load(open->cache_key, self->table, module);
    stack_tops_refresh(tops, module);
  }
  look_up(self, module, keys, tops, open, job->skips_dwarf);
  if (open->info && debug_info_skips_dwarf(open->info)) {
    g_hash_table_add(self->improvable, (void *)module->identity);
    close_info(open);
  }
  if (has_changed(open))
    g_hash_table_remove(self->table, module->identity);
  g_queue_push_head(&self->open, open);
  if (self->open.length > (self->is_for_one ? 0 : OPEN_LIMIT))
    close_module(g_queue_pop_tail(&self->open));
}

static int compare_addresses(const void *left, const void *right) {
  const struct generated_frame *first = left, *second = right;
  return (first->address > second->address) - (first->address < second->address);
}

// Appends the names of the frames that are in no module: those of the process's perf map, or else
// those that the profile was read with.
static void add_generated_names(GByteArray *chunks, const struct named_profile *job,
                                const struct profile *frames, bool has_ended) {
  g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct generated_frame));
  FOR_EACH_IN(frames->frames, frame, frame) {
    if (!frame->module)
      g_array_append_vals(
          list,
          (&(struct generated_frame){frame->address,
                                     generated_frame_name(job->namer->table, frame->address)}),
          1);
  }
  g_array_sort(list, compare_addresses);
  if (job->perf_map)
    perf_map_name_frames(job->perf_map, has_ended, list);
  generated_frames_write(chunks, list);
}

// Implements chunk_maker, for a `struct named_profile`.
static GByteArray *names_for(const void *named_profile, const struct mp_profile_source *source) {
  const struct named_profile *job = named_profile;
  struct namer *self = job->namer;
  g_autoptr(owned_profile) frames = profile_new();
  g_autofree const struct module **modules = source_list_frames(source, frames);
  const size_t count = source->segment_count;
  g_autoptr(GPtrArray) lists = keys_by_module(frames);
  g_autofree const GArray **keys = g_new0(const GArray *, count + 1);
  g_autofree bool *is_done = g_new0(bool, frames->modules->len + 1);
  sigset_t faults, mask;
  sigemptyset(&faults);
  sigaddset(&faults, SIGBUS);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  g_autoptr(stack_tops) tops = stack_tops_new(frames, self->table, false);
  sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = map_zeros, .sa_flags = SA_SIGINFO}, NULL);
  pthread_sigmask(SIG_UNBLOCK, &faults, &mask);
  for (size_t segment = 0; segment < count; segment++) {
    const struct module *module = modules[segment];
    if (is_done[module->number])
      continue;
    is_done[module->number] = true;
    keys[segment] = lists->pdata[module->number];
    name_module(self, module, keys[segment], tops, job);
  }
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  GByteArray *chunks = symbol_table_write(self->table, modules, keys, count);
  add_generated_names(chunks, job, frames, source->run->end);
  return chunks;
}

bool write_with_names(FILE *stream, const void *named_profile, GError **error) {
  const struct named_profile *job = named_profile;
  return job->produce(stream, job->context, &(struct chunk_maker){names_for, job}, error);
}
