#include "profile/source.h"

#include "base/compiler.h"
#include "profile/address_map.h"
#include "profile/frame_types.h"
#include "profile/retainers.h"

static int deliver(void *stream, const char *bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) != size;
}

void source_write(FILE *stream, const struct mp_profile_source *source, unsigned version,
                  const struct chunk_maker *maker) {
  struct mp_profile_source whole = *source;
  g_autoptr(GByteArray) chunks = maker && source->run ? maker->make(maker->context, source) : NULL;
  if (chunks) {
    if (source->more_chunks_size)
      g_byte_array_prepend(chunks, (const uint8_t *)source->more_chunks,
                           (guint)source->more_chunks_size);
    whole.more_chunks = (const char *)chunks->data;
    whole.more_chunks_size = chunks->len;
  }
  const size_t capacity = 256 * MP_KIB;
  g_autofree char *buffer = g_malloc(capacity);
  struct mp_sink sink = {
      .deliver = deliver, .destination = stream, .buffer = buffer, .capacity = capacity};
  mp_raw_write(&sink, &whole, version);
}

// Whether the only stack is the one of no blocks that an inspection has for llvm-profdata's sake.
static bool has_placeholder(const struct mp_profile_source *source) {
  struct mp_mib mib = {.alloc_count = 1};
  if (source->is_inspected && source->stack_count == 1)
    source->figures(source->stacks, 0, &mib, &(struct memprof_context){0});
  return !mib.alloc_count;
}

static void add_allocation_frames(struct address_map *addresses,
                                  const struct mp_profile_source *source) {
  struct mp_stack_outline outline;
  for (size_t index = 0; index < source->stack_count; index++) {
    if (!source->outline(source->stacks, index, &outline))
      continue;
    uint32_t top[TYPING_DEPTH + 1];
    const uint64_t *frames = source->frames(source->stacks, index, outline.depth);
    for (size_t place = 0; place < outline.depth; place++)
      top[MIN(place, TYPING_DEPTH)] = address_map_frame(addresses, frames[place]);
    if (!source->pool_name)
      profile_add_stack(addresses->profile, top, MIN(outline.depth, TYPING_DEPTH), 0, 0);
  }
}

static void add_mapping_frames(struct address_map *addresses,
                               const struct mp_profile_source *source) {
  for (size_t index = 0; source->rss_samples && index < source->resident_stack_count; index++) {
    const size_t depth = source->resident_stacks[index].depth;
    const uint64_t *frames = source->resident_frames(source->stacks, index, depth);
    for (size_t place = 0; place < depth; place++)
      address_map_frame(addresses, frames[place]);
  }
}

static void add_roots(struct address_map *addresses, const struct mp_profile_source *source) {
  for (size_t index = 0; index < source->retainer_count; index++) {
    const struct memprof_holder row = source->retainer(source->stacks, index);
    if (row.subject && (row.kind == MEMPROF_HOLDER_GLOBAL || row.kind == MEMPROF_HOLDER_MAPPING))
      profile_add_retainer(
          addresses->profile,
          (struct retainer){.kind = row.kind,
                            .subject = address_map_frame(addresses, row.subject) + 1,
                            .address = row.detail,
                            .span = row.bytes});
  }
}

const struct module **source_list_frames(const struct mp_profile_source *source,
                                         struct profile *profile) {
  struct address_map addresses = address_map_of_source(profile, source);
  if (!has_placeholder(source))
    add_allocation_frames(&addresses, source);
  add_mapping_frames(&addresses, source);
  add_roots(&addresses, source);
  for (const struct mp_profile_source *pool = source->first_pool; pool; pool = pool->next_pool)
    g_free(source_list_frames(pool, profile));
  const struct module **modules = g_steal_pointer(&addresses.modules);
  address_map_clear(&addresses);
  return modules;
}
