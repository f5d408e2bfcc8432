#include "export/pprof_frames.h"

#include "support/text.h"

// A made-up address space. Code outside any module keeps the address at which it ran, which is
// below FIRST_SLOT. Each module gets a slot above that, chosen by a hash of its identity.
enum { SLOT_SHIFT = 40, FIRST_SLOT = 1 << (48 - SLOT_SHIFT), SLOT_COUNT = 1 << 22 };
enum { ARTIFICIAL_ADDRESS = 1 }; // No code is ever there.

void pprof_frames_init(struct pprof_frames *self) {
  *self =
      (struct pprof_frames){.mappings = g_array_new(FALSE, FALSE, sizeof(struct pprof_mapping)),
                            .functions = g_array_new(FALSE, FALSE, sizeof(struct pprof_function)),
                            .locations = g_array_new(FALSE, FALSE, sizeof(struct pprof_location)),
                            .lines = g_array_new(FALSE, FALSE, sizeof(struct pprof_line)),
                            .used_starts = g_hash_table_new(NULL, NULL)};
}

void pprof_frames_clear(struct pprof_frames *self) {
  g_array_unref(self->mappings);
  g_array_unref(self->functions);
  g_array_unref(self->locations);
  g_array_unref(self->lines);
  index_clear(&self->mapping_index);
  index_clear(&self->function_index);
  index_clear(&self->location_index);
  g_hash_table_unref(self->used_starts);
  g_free(self->location_of_call);
}

// Returns the mapping of a module, or with NULL the one for all code outside modules. Modules whose
// hashes collide get neighbouring slots (linear probing).
static uint32_t mapping_of(struct pprof_frames *self, const struct module *module) {
  const size_t known = self->mappings->len;
  const struct pprof_mapping outside = {module ? module->identity : NULL,
                                        g_intern_static_string("[unknown]"), NULL, 0,
                                        (uint64_t)FIRST_SLOT << SLOT_SHIFT};
  const uint32_t number =
      index_intern(&self->mapping_index, self->mappings, &outside, sizeof outside.identity);
  if (number < known || !module)
    return number;
  uint64_t slot = FIRST_SLOT + hash_text(0, module->identity) % SLOT_COUNT;
  while (!g_hash_table_add(self->used_starts, GSIZE_TO_POINTER(slot)))
    slot++;
  *PPROF_ENTRY(self, mapping, number) = (struct pprof_mapping){
      module->identity, printable_interned(module->path ?: ""), g_intern_string(module->build_id),
      slot << SLOT_SHIFT, (slot + 1) << SLOT_SHIFT};
  return number;
}

// pprof takes the first mapping for the program, so the modules are added in their order.
void pprof_frames_use(struct pprof_frames *self, const struct analysis *analysis) {
  self->analysis = analysis;
  g_free(self->location_of_call);
  self->location_of_call = g_new0(uint32_t, analysis->symbols.calls->len + 1);
  for (size_t number = 0; number < analysis->profile->modules->len; number++)
    mapping_of(self, analysis->profile->modules->pdata[number]);
}

// Where a function's two names are equal, pprof rewrites them as it sees fit, so only one is given.
static uint32_t function_of(struct pprof_frames *self, const struct call *call) {
  const struct pprof_function function = {call->name, call->file,
                                          call->full_name == call->name ? NULL : call->full_name,
                                          call->function_line};
  return index_intern(&self->function_index, self->functions, &function,
                      offsetof(struct pprof_function, system_name));
}

// Returns the location at `address` with these calls, innermost first, adding it if it is new.
static uint32_t add_location(struct pprof_frames *self, uint32_t mapping, uint64_t address,
                             const struct call *calls, uint32_t count) {
  const size_t known = self->locations->len;
  const struct pprof_location location = {address, mapping, function_of(self, calls),
                                          self->lines->len, count};
  const uint32_t number = index_intern(&self->location_index, self->locations, &location,
                                       offsetof(struct pprof_location, first_line));
  for (const struct call *call = calls; number == known && call < calls + count; call++)
    g_array_append_vals(self->lines, &(struct pprof_line){function_of(self, call), call->line}, 1);
  return number;
}

uint32_t pprof_location_of_call(struct pprof_frames *self, uint32_t number) {
  if (self->location_of_call[number])
    return self->location_of_call[number] - 1;
  const struct call *call = analysis_call(self->analysis, number);
  const struct frame *frame = profile_frame(self->analysis->profile, call->frame);
  const struct call_range calls = self->analysis->symbols.calls_of_frame[call->frame];
  const uint32_t mapping = mapping_of(self, frame->module);
  const struct pprof_mapping *range = PPROF_ENTRY(self, mapping, mapping);
  const uint64_t offset = call->is_label ? 0 : frame->address % (range->limit - range->start);
  const uint32_t location =
      add_location(self, mapping, range->start + offset, call, calls.first + calls.count - number);
  self->location_of_call[number] = location + 1;
  return location;
}

void pprof_append_stack(struct pprof_frames *self, uint32_t stack, GArray *locations) {
  g_autoptr(GArray) calls = stack_calls(self->analysis, stack);
  for (size_t index = 0; index < calls->len; index++) {
    if (index &&
        analysis_call(self->analysis, g_array_index(calls, uint32_t, index - 1))->is_inlined)
      continue;
    const uint32_t location = pprof_location_of_call(self, g_array_index(calls, uint32_t, index));
    g_array_append_val(locations, location);
  }
}

uint32_t pprof_artificial_location(struct pprof_frames *self, const char *name) {
  return add_location(self, mapping_of(self, NULL), ARTIFICIAL_ADDRESS,
                      &(struct call){.name = g_intern_string(name)}, 1);
}
