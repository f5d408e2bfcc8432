// The walker for mimalloc: finds the main thread's heap, and tries each version's way to the pages.
#include "heap/allocators/mimalloc.h"

enum { QUEUE_COUNT = 75 };

// The page queues of a heap. Each begins with its first page, and has its block size.
struct queues {
  uint64_t address, stride;
};

// Every version has the main thread's heap in a global, and the block sizes of its queues begin
// with the same numbers. Returns false if the module has no such heap.
static bool find_queues(struct image_cache *cache, const struct image_module *module,
                        struct queues *queues) {
  static const uint64_t sizes[] = {8, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160};
  static const struct {
    uint64_t stride, size_offset;
  } shapes[] = {{24, 16}, {32, 24}, {40, 24}};
  FOR_EACH_STATIC_WORD(word, cache, module) {
    for (size_t shape = 0; word.value == sizes[0] && shape < MP_COUNT(shapes); shape++) {
      size_t count = 1;
      while (count < MP_COUNT(sizes) &&
             cached_word(cache, word.address + count * shapes[shape].stride) == sizes[count])
        count++;
      if (count == MP_COUNT(sizes)) {
        *queues = (struct queues){word.address - shapes[shape].size_offset, shapes[shape].stride};
        return true;
      }
    }
  }
  return false;
}

// Some programs, such as Python, contain mimalloc and do not use it by default.
static bool has_pages(struct image_cache *cache, struct queues queues) {
  for (uint64_t index = 0; index < QUEUE_COUNT; index++)
    if (cached_word(cache, queues.address + index * queues.stride))
      return true;
  return false;
}

static int compare_sizes(const void *left, const void *right, void *unused) {
  (void)unused;
  return (GPOINTER_TO_SIZE(left) > GPOINTER_TO_SIZE(right)) -
         (GPOINTER_TO_SIZE(left) < GPOINTER_TO_SIZE(right));
}

// For g_tree_foreach(), which goes on while this returns false.
static gboolean report_class(void *size, void *usage, void *context) {
  (void)size;
  const struct walk_output *output = ((const struct mimalloc *)context)->output;
  output->add_usage(output->context, usage);
  return false;
}

static enum walk_status walk_module(struct image_cache *cache, const struct image_module *module,
                                    const struct walk_output *output) {
  struct queues queues;
  if (!find_queues(cache, module, &queues))
    return module_name_has(module, "libmimalloc") ? WALK_UNKNOWN_VERSION : WALK_ABSENT;
  g_autoptr(GArray) in_use = words_in_use(cache, module, 0, false);
  g_autoptr(GArray) delayed = g_array_new(false, false, sizeof(uint64_t));
  g_autoptr(GTree) classes = g_tree_new_full(compare_sizes, NULL, NULL, g_free);
  struct mimalloc heap = {.cache = cache,
                          .module = module,
                          .output = output,
                          .in_use = in_use,
                          .may_be_changing = may_be_in_allocator(cache->image),
                          .delayed = delayed,
                          .classes = classes,
                          .large.name = "large blocks",
                          .unused.name = "unused pages"};
  if (!mimalloc_walk_page_map(&heap) && !mimalloc_walk_segments(&heap, queues.address))
    return has_pages(cache, queues) ? WALK_UNKNOWN_VERSION : WALK_ABSENT;
  g_tree_foreach(classes, report_class, &heap);
  output->add_usage(output->context, &heap.large);
  output->add_usage(output->context, &heap.unused);
  return heap.is_busy ? WALK_BUSY : WALK_DONE;
}

enum walk_status walk_mimalloc(const struct process_image *image,
                               const struct walk_output *output) {
  return walk_each_module(image, output, walk_module);
}
