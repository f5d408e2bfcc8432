// write_inspection OUTPUT ORDERS [VARIANT [RECORDING]]: writes a made-up inspection, so that tests
// of the views know every figure. A global of this program holds a Book, which holds ORDERS Orders.
// The variants are: core, unknown, version, unwalked, truncated, hostile and attached. The last
// adds to RECORDING, and gives the type Fresh to the stack that has 7 live blocks.

#include "profile/inputs.h"
#include "profile/inspected.h"
#include "profile/writer.h"
#include "support/output_file.h"
#include "symbolize/label_names.h"

#include <signal.h>
#include <stdlib.h>

enum { BOOK, ORDERS, LARGE_ORDERS, TEXTS, BUFFER, VECTORS, FRESH };
enum { CODE = 0x1000, BIAS = 0x400000, MIB = 1 << 20, DEPTH_LIMIT = 256, MODULE_LIMIT = 64 };

// Describes the recording's modules, and its stack with 7 live blocks.
static void describe_recording(const struct profile *recording, struct inspected *inspected,
                               struct inspected_blocks *fresh) {
  static struct inspected_module modules[MODULE_LIMIT];
  static uint64_t frames[DEPTH_LIMIT];
  inspected->modules = modules;
  inspected->module_count = MIN(recording->modules->len, MODULE_LIMIT);
  for (size_t number = 0; number < inspected->module_count; number++) {
    const struct module *module = recording->modules->pdata[number];
    modules[number] = (struct inspected_module){module->path,
                                                module->build_id,
                                                module->stamp,
                                                module->first_bias,
                                                g_array_index(module->code, struct code_range, 0),
                                                module->is_program};
  }
  for (size_t number = 0; number < recording->stacks->len; number++) {
    const struct stack *stack = profile_stack(recording, number);
    if (MEASURE(recording, number, figures.live_blocks) != 7)
      continue;
    *fresh = (struct inspected_blocks){block_type_of_mangled("5Fresh"), .blocks = 7,
                                       .frames = frames, .depth = MIN(stack->depth, DEPTH_LIMIT)};
    for (size_t depth = 0; depth < fresh->depth; depth++) {
      const struct frame *frame =
          profile_frame(recording, profile_frames_of(recording, stack)[depth]);
      frames[depth] = frame->address + (frame->module ? frame->module->first_bias : 0);
    }
  }
}

// Changes the inspection as the variant asks.
static void vary(struct inspected *inspected, const char *variant) {
  struct memprof_inspection *facts = &inspected->facts;
  if (g_str_equal(variant, "core") || g_str_equal(variant, "truncated")) {
    *facts = (struct memprof_inspection){.flags = MEMPROF_INSPECTED_CORE};
    inspected->fatal_signal = SIGABRT;
    inspected->rss_sample = NULL;
  }
  if (g_str_equal(variant, "truncated")) {
    facts->flags |= MEMPROF_INSPECTED_TRUNCATED;
    facts->unreadable = MIB;
    inspected->marking = inspected->retention = MEMPROF_MARKING_NO_ACCESS;
  }
  if (g_str_equal(variant, "unwalked"))
    facts->unwalked = MIB;
  if (g_str_equal(variant, "version"))
    g_strlcpy(facts->unknown_version, "jemalloc", sizeof facts->unknown_version);
  if (g_str_equal(variant, "unknown")) {
    facts->flags |= MEMPROF_INSPECTED_UNKNOWN_HEAP;
    inspected->allocator = NULL;
    inspected->marking = inspected->retention = MEMPROF_MARKING_OFF;
    inspected->group_count = inspected->retainer_count = inspected->bin_count = 0;
  }
}

static bool write_unnamed(FILE *stream, const void *profile, GError **error) {
  return profile_write(stream, profile, NULL, error);
}

int main(int count, char **arguments) {
  if (count < 3)
    return 2;
  const uint64_t orders = strtoull(arguments[2], NULL, 10);
  const char *variant = count > 3 ? arguments[3] : "";
  struct inspected_blocks groups[FRESH + 1] = {
      [BOOK] = {block_type_of_mangled("N4shop4BookE"), 32, 32, 32, .blocks = 1},
      [ORDERS] = {block_type_of_mangled("N4shop5OrderE"), 48, 48, 48 * orders, .blocks = orders},
      [LARGE_ORDERS] = {block_type_of_mangled("N4shop5OrderE"), 64, 64, 640, .blocks = 10},
      [TEXTS] = {NULL, 48, 48, 4800, .blocks = 100},
      [BUFFER] = {NULL, 4096, 8192, 12288, .blocks = 2},
      [VECTORS] = {block_type_of_mangled(g_str_equal(variant, "hostile")
                                             ? "</script><img src=x>;\n\033[2J\xff"
                                             : "3BoxISt6vectorIiSaIiEEE"),
                   80, 80, 160, .blocks = 2}};
  const struct inspected_retainer retainers[] = {
      {.row = {MEMPROF_HOLDER_GLOBAL, 0, BIAS + CODE, 0x4010, 8, 0}},
      {.row = {MEMPROF_HOLDER_BLOCKS, 1, BOOK, 0, 32, 1}},
      {.row = {MEMPROF_HOLDER_BLOCKS, 2, ORDERS, 0, 48 * orders, orders}},
      {.row = {.kind = MEMPROF_HOLDER_THREAD}, .thread = "worker"},
      {.row = {MEMPROF_HOLDER_BLOCKS, 4, BUFFER, 0, 12288, 2}},
      {.row = {MEMPROF_HOLDER_BLOCKS, 4, VECTORS, 0, 160, 2}},
      {.row = {MEMPROF_HOLDER_DROPPED, 0, LARGE_ORDERS, 0, 640, 10}},
      {.row = {MEMPROF_HOLDER_LOST_WITH, 7, TEXTS, 0, 4800, 100}}};
  const struct memprof_bin bins[] = {{"glibc", "arena 0", 48 * orders, 8192, 4096},
                                     {"glibc", "arena 1", 17920, 1024, 0}};
  const struct memprof_picture rss_sample = {
      .parts = {[MEMPROF_IN_HEAP] = 48 * orders, [MEMPROF_IN_FILES] = MIB}};
  struct inspected inspected = {
      .facts = {.flags = MEMPROF_INSPECTED_PROCESS, .stopped_time = 12000},
      .allocator = "glibc",
      .marking = MEMPROF_MARKING_DONE,
      .retention = MEMPROF_MARKING_DONE,
      .process_id = 42,
      .command = "shop\0--open",
      .command_size = sizeof "shop\0--open",
      .modules = &(struct inspected_module){"/opt/shop", "abcd", .bias = BIAS, .code = {CODE, CODE},
                                            .is_program = true},
      .module_count = 1,
      .groups = groups,
      .group_count = G_N_ELEMENTS(groups),
      .retainers = retainers,
      .retainer_count = G_N_ELEMENTS(retainers),
      .bins = bins,
      .bin_count = G_N_ELEMENTS(bins),
      .rss_sample = &rss_sample};
  vary(&inspected, variant);
  struct profile *recording =
      count > 4
          ? profile_load(arguments + 4, (struct sum_options){.keeps_threads_apart = true}, NULL)
          : NULL;
  if (recording)
    describe_recording(recording, &inspected, &groups[FRESH]);
  g_autoptr(owned_profile) profile = profile_of_inspection(recording, &inspected);
  return !write_output_file(arguments[1], write_unnamed, profile, NULL);
}
