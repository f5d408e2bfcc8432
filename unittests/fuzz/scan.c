// Whatever a process's block store, ledger and facts contain, the leak scan terminates and stays in
// bounds. The input is a list of changes to a small, sound process.

#include "blocks/address_table.h"
#include "blocks/spans.h"
#include "heap/recorded.h"

#include <stdlib.h>
#include <string.h>

#define BASE ((uintptr_t)1 << 32)
#define AT(member) (BASE + offsetof(struct process, member))

enum { ENTRY = MP_LEDGER_GRANULE / 4 * 3, BLOCKS = 8, BLOCK_SIZE = 32 };

static struct process {
  struct mp_scan_facts facts;
  struct mp_scan_call call;
  struct mp_heap_layout layout;
  struct mp_span span;
  struct mp_wide_record wide;
  struct mp_root_region root_region;
  uintptr_t newest_wide, end_of_used, chunks[2], branches[1];
  struct mp_record records[BLOCKS];
  uintptr_t heap[BLOCKS][BLOCK_SIZE / sizeof(uintptr_t)];
  _Alignas(4096) struct mp_table_leaves branch[BASE / (1 << MP_LEAF_BITS) + 1];
  struct mp_table_leaf leaf;
  _Alignas(4096) char ledger[MP_LEDGER_GRANULE];
} process;

// The table's arrays are longer than the process has room for, so each has a region of its own.
static const uintptr_t chunks_at = 2 * BASE, branches_at = 3 * BASE;

static ssize_t read_memory(const struct process_image *image, uint64_t at, void *to, size_t size) {
  (void)image;
  memset(to, 0, size);
  if (at == chunks_at || at == branches_at) {
    const size_t known = at == chunks_at ? sizeof process.chunks : sizeof process.branches;
    memcpy(to, at == chunks_at ? process.chunks : process.branches, mp_min(size, known));
    return (ssize_t)size;
  }
  if (at - BASE >= sizeof process)
    return -1;
  size = mp_min(size, sizeof process - (at - BASE));
  memcpy(to, (const char *)&process + (at - BASE), size);
  return (ssize_t)size;
}

static bool list_regions(const struct process_image *image, struct mp_list *list) {
  const struct mp_range ranges[] = {{BASE, sizeof process}, {chunks_at, 4096}, {branches_at, 4096}};
  (void)image;
  for (size_t index = 0; index < MP_COUNT(ranges); index++)
    MP_LIST_APPEND(list, struct image_region_details,
                   {.range = ranges[index], .resident = ranges[index].size}, MEMPROF_IN_PROFILER);
  return true;
}

static bool for_each_used(const struct process_image *image, const struct mp_region *region,
                          mp_page_range_visitor *visit, void *context) {
  return (void)image, visit(context, region->range), true;
}

// A list of blocks, which both stores describe, and of which a root region holds the second half.
static void make_process(bool has_slabs) {
  const uint64_t key = MP_NO_STACK_ENTRY + 1 + ENTRY / sizeof(uint64_t);
  memset(&process, 0, sizeof process);
  process.facts = (struct mp_scan_facts){
      .first_key = MP_NO_STACK_ENTRY + 1,
      .store = {MP_ADDRESS_TABLE, .table = {branches_at, chunks_at, AT(newest_wide)}},
      .layout = {.first_thread = AT(leaf), .above = 64},
      .newest_root_region = (struct mp_root_region *)AT(root_region)};
  if (has_slabs)
    process.facts.store =
        (struct mp_store_place){MP_SLAB_HEAP, .slabs = {AT(layout), AT(end_of_used)}};
  process.call = (struct mp_scan_call){.caller.pointer = AT(leaf), .are_others_stopped = true};
  process.layout.spans = (struct mp_span *)AT(span);
  process.end_of_used = 1;
  process.span = (struct mp_span){AT(heap), (struct mp_record *)AT(records),
                                  .block_size = BLOCK_SIZE, .capacity = BLOCKS, .carved = BLOCKS};
  process.root_region = (struct mp_root_region){{AT(heap[BLOCKS / 2 - 1]), BLOCK_SIZE}, 1, NULL};
  process.newest_wide = AT(wide);
  process.chunks[1] = AT(records);
  process.branches[0] = AT(branch);
  process.branch[BASE >> MP_LEAF_BITS].main = (struct mp_table_leaf *)AT(leaf);
  for (uint32_t index = 0; index < BLOCKS; index++) {
    const uintptr_t address = AT(heap) + (size_t)index * BLOCK_SIZE;
    process.records[index].key_and_size = key << MP_RECORD_SIZE_BITS | BLOCK_SIZE;
    process.heap[index][0] = address + BLOCK_SIZE;
    process.leaf.slots[(address - BASE) / MP_CELL_SIZE] =
        ((1 << MP_RECORD_CHUNK_BITS) + index) << MP_SLOT_NUMBER_SHIFT | mp_place_of(address);
  }
  ((struct mp_stack_entry *)(process.ledger + ENTRY))->number = 1;
}

// Each change picks a word in one of the places that the scan reads, and stores a number or an
// address in the process there.
static void change_process(const uint8_t *bytes, size_t size) {
  struct mp_ledger_header *header = (struct mp_ledger_header *)process.ledger;
  const struct mp_range places[] = {
      {(uintptr_t)&process, offsetof(struct process, heap) + sizeof process.heap},
      {(uintptr_t)&process.branch[BASE >> MP_LEAF_BITS], sizeof *process.branch},
      {(uintptr_t)process.leaf.large, 16},
      {(uintptr_t)process.leaf.slots, 256},
      {(uintptr_t)header, 16},
      {(uintptr_t)&header->resident, 64},
      {(uintptr_t)process.ledger + ENTRY - 32, 256}};
  for (uint64_t value; size >= 2 + sizeof value;
       bytes += 2 + sizeof value, size -= 2 + sizeof value) {
    const struct mp_range place = places[bytes[0] / 2 % MP_COUNT(places)];
    memcpy(&value, bytes + 2, sizeof value);
    value = bytes[0] % 2 ? BASE + value % sizeof process : value;
    memcpy((char *)place.start + bytes[1] * sizeof value % place.size, &value, sizeof value);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static const struct process_image image = {
      .read = read_memory, .list_regions = list_regions, .for_each_used = for_each_used};
  static struct mp_ledger_view view = {(struct mp_ledger_header *)process.ledger,
                                       .granules = {process.ledger}};
  make_process(size % 2);
  change_process(bytes, size);
  struct recorded_scan scan = {&image, .wants_retention = true, .facts = process.facts,
                               .ledger = &view, .ledger_size = MP_LEDGER_GRANULE};
  if (recorded_add_call(&scan, &process.call) == MEMPROF_MARKING_DONE) {
    recorded_read(&scan);
    recorded_analyse(&scan);
  }
  const struct mp_scan_row *first = scan.scan.rows.items;
  if (size < 2 && (scan.scan.retention != MEMPROF_MARKING_DONE || !first ||
                   first[0].retainer.blocks + first[1].retainer.blocks != BLOCKS / 2))
    abort(); // The unchanged process has lost half of its blocks.
  recorded_close(&scan);
  return 0;
}
