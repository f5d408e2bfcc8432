#include "profile/inspected.h"

#include "format/raw_writer.h"
#include "profile/labels.h"
#include "profile/resident.h"
#include "profile/retainers.h"
#include "profile/waste.h"

struct building {
  struct profile *profile;
  const struct inspected *inspected;
  const struct module **modules; // In the model, by inspected module.
  uint32_t *stacks;              // In the model, plus 1, by group; 0 if there is none.
};

// Returns the model's module. A recording identifies a module without a build id by a fingerprint
// that only the runtime computes, so such a module is matched by its path.
static const struct module *add_module(struct profile *profile,
                                       const struct inspected_module *added) {
  struct module module = {.path = (char *)added->path,
                          .build_id = (char *)(added->build_id ?: ""),
                          .stamp = added->stamp,
                          .is_program = added->is_program,
                          .first_bias = added->bias};
  for (size_t number = 0; !*module.build_id && number < profile->modules->len; number++) {
    const struct module *known = profile->modules->pdata[number];
    if (!g_strcmp0(known->path, added->path))
      module.stamp = known->stamp;
  }
  return profile_add_module(profile, &module, added->code);
}

// Adds the modules, the program first, as the format requires.
static void add_modules(const struct building *building) {
  const struct inspected *inspected = building->inspected;
  for (int is_program = 1; is_program >= 0; is_program--)
    for (size_t index = 0; index < inspected->module_count; index++)
      if (inspected->modules[index].is_program == is_program)
        building->modules[index] = add_module(building->profile, &inspected->modules[index]);
}

// The model's frame for an address in the process.
static uint32_t frame_at(const struct building *building, uint64_t address) {
  address = mp_frame_address(address);
  for (size_t index = 0; index < building->inspected->module_count; index++) {
    const struct inspected_module *module = &building->inspected->modules[index];
    if (address - module->bias - module->code.address < module->code.size)
      return profile_add_frame(building->profile,
                               (struct frame){building->modules[index], address - module->bias});
  }
  return profile_add_frame(building->profile, (struct frame){NULL, address});
}

// Gives each group its stack: a recorded one with the same frames, or else a label.
static void add_groups(const struct building *building) {
  struct profile *profile = building->profile;
  g_autoptr(GHashTable) recorded = g_hash_table_new(NULL, NULL);
  for (uint32_t number = 0; number < profile->stacks->len; number++)
    if (MEASURE(profile, number, figures.live_blocks))
      g_hash_table_insert(recorded, key_of_frames(profile, number), GUINT_TO_POINTER(number + 1));
  for (size_t index = 0; index < building->inspected->group_count; index++) {
    const struct inspected_blocks *group = &building->inspected->groups[index];
    const struct label label = {group->type, group->min_size, group->max_size};
    uint64_t key = 0;
    for (size_t depth = 0; depth < group->depth; depth++)
      key = key_with_frame(key, frame_at(building, group->frames[depth]));
    uint32_t stack =
        group->depth ? GPOINTER_TO_UINT(g_hash_table_lookup(recorded, GSIZE_TO_POINTER(key))) : 0;
    if (stack && group->type)
      profile_add_stack_type(profile, (struct stack_type){stack - 1, label.type, group->blocks});
    if (!stack && group->blocks)
      stack = profile_add_labelled(profile, label, group->bytes, group->blocks, NULL) + 1;
    building->stacks[index] = stack;
  }
}

// The retainer with the model's numbers, except for its parent.
static struct retainer retainer_in_model(const struct building *building,
                                         const struct inspected_retainer *added) {
  const struct memprof_holder row = added->row;
  struct retainer retainer = {.kind = MIN(row.kind, MEMPROF_HOLDER_OTHER)};
  if (!is_root(&retainer)) {
    retainer.subject =
        row.subject < building->inspected->group_count ? building->stacks[row.subject] : 0;
    retainer.bytes = row.bytes;
    retainer.blocks = row.blocks;
  } else if (row.kind == MEMPROF_HOLDER_THREAD || row.kind == MEMPROF_HOLDER_THREAD_LOCAL) {
    retainer.subject =
        added->thread ? (uint32_t)profile_add_thread_name(building->profile, added->thread) : 0;
  } else if (row.kind <= MEMPROF_HOLDER_MAPPING && row.subject) {
    retainer.subject = frame_at(building, row.subject) + 1;
    retainer.address = row.detail;
    retainer.span = row.bytes;
  }
  return retainer;
}

// The children of a row that has no stack go to its parent.
static void add_retainers(const struct building *building) {
  const struct inspected *inspected = building->inspected;
  g_autofree uint32_t *numbers = g_new0(uint32_t, inspected->retainer_count + 1);
  for (size_t index = 0; index < inspected->retainer_count; index++) {
    struct retainer retainer = retainer_in_model(building, &inspected->retainers[index]);
    retainer.field = inspected->fields ? inspected->fields[index] : NULL;
    if (is_lost(&retainer) && inspected->marking != MEMPROF_MARKING_DONE)
      continue; // It may be a false leak.
    retainer.parent = numbers[MIN(inspected->retainers[index].row.parent, index)];
    if (is_lost(&retainer) && !retainer.parent)
      retainer.kind = MEMPROF_HOLDER_DROPPED;
    numbers[index + 1] = is_root(&retainer) || retainer.subject
                             ? profile_add_retainer(building->profile, retainer)
                             : retainer.parent;
  }
}

static void add_waste(const struct building *building) {
  const struct inspected *inspected = building->inspected;
  for (size_t index = 0; inspected->waste && index < inspected->waste->len; index++) {
    struct waste row = g_array_index(inspected->waste, struct waste, index);
    row.id = row.id - 1u < inspected->group_count ? building->stacks[row.id - 1] : 0;
    profile_add_waste(building->profile, row);
  }
}

// Describes a process that has no recording.
static void begin_run(struct profile *profile, const struct inspected *inspected) {
  profile->run =
      (struct memprof_run){.flags = MEMPROF_RUN_UNFINISHED | MEMPROF_RUN_LIVES_MISSING,
                           .process_count = 1,
                           .process_id = inspected->process_id,
                           .fatal_signal = inspected->fatal_signal,
                           .end = inspected->fatal_signal ? MEMPROF_END_SIGNAL : MEMPROF_END_NONE,
                           .identity = inspected->identity,
                           .sequence = (uint64_t)g_get_real_time()};
  g_autoptr(GString) command =
      g_string_new_len(inspected->command, (gssize)inspected->command_size);
  if (command->len && command->str[command->len - 1]) // A process can overwrite its arguments.
    g_string_append_c(command, '\0');
  g_bytes_unref(profile->command);
  profile->command = g_bytes_new(command->str, command->len);
}

// The inspection's RSS sample replaces a recording's highest, which lacks the older blocks.
static void set_resident(struct profile *profile, const struct inspected *inspected) {
  struct resident *resident = &profile->resident;
  resident->is_recorded = resident->has_rss_sample = true;
  resident->highest = *inspected->rss_sample;
  resident->highest.flags |= MEMPROF_PICTURE_AT_INSPECTION;
  resident->highest.time = profile->run.duration;
  g_array_append_vals(g_array_set_size(resident->named, 0), inspected->named,
                      (guint)inspected->named_count);
  resident_finish(resident);
}

struct profile *profile_of_inspection(struct profile *recording,
                                      const struct inspected *inspected) {
  struct profile *profile = recording ?: profile_new();
  struct memprof_inspection facts = inspected->facts;
  facts.process_count = 1;
  facts.flags |= recording ? 0 : MEMPROF_INSPECTED_UNRECORDED;
  inspection_add_facts(&profile->inspection, facts);
  if (!recording) {
    begin_run(profile, inspected);
  } else if (profile->processes->len == 1) {
    profile->run = profile_process(profile, 0)->run;
    profile->run.sequence++;
  }
  if (inspected->allocator)
    g_strlcpy(profile->run.allocator, inspected->allocator, sizeof profile->run.allocator);
  profile->run.marking = inspected->marking;
  profile->run.retention = inspected->retention;
  if (inspected->rss_sample)
    set_resident(profile, inspected);
  for (size_t index = 0; index < inspected->bin_count; index++)
    inspection_add_bin(&profile->inspection, &inspected->bins[index]);

  g_autofree const struct module **modules =
      g_new0(const struct module *, inspected->module_count + 1);
  g_autofree uint32_t *stacks = g_new0(uint32_t, inspected->group_count + 1);
  const struct building building = {profile, inspected, modules, stacks};
  add_modules(&building);
  add_groups(&building);
  add_waste(&building);
  if (inspected->marking == MEMPROF_MARKING_DONE || inspected->retention == MEMPROF_MARKING_DONE)
    add_retainers(&building);
  return profile;
}
