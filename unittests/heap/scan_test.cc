// The leak scan on synthetic images, with no runtime and no ledger.

extern "C" {
#include "heap/scan.h"
#include "support/headroom.h"
}

#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <vector>

namespace {

constexpr uintptr_t heap = 0x555500000000, data = 0x7f0000000000, stack = 0x7ffc00000000;
constexpr size_t page = 4096, dataSize = 4 * page, stackSize = 2 * page;

struct Block {
  uintptr_t start;
  size_t size;
  uint32_t label;
};

struct Result {
  memprof_marking outcome, retention;
  std::map<uint64_t, uint64_t> lost, retained; // Bytes by label.
  uint64_t dropped;
};

// A process with a heap, some static data and one thread, whose descriptor is in the data.
struct Process : process_image {
  struct Region {
    uint32_t part;
    std::vector<char> bytes;
  };
  std::map<uintptr_t, Region> memory;
  std::vector<Block> blocks;
  std::vector<uintptr_t> registers{0};
  uintptr_t unreadablePage = 0, closedRegion = 0;
  mutable size_t readsLeft = SIZE_MAX; // The process ends after these.

  explicit Process(size_t heapSize = 16 * page) : process_image{} {
    memory[heap] = {MEMPROF_IN_ALLOCATOR, std::vector<char>(heapSize)};
    memory[data] = {MEMPROF_IN_STATIC, std::vector<char>(dataSize)};
    memory[stack] = {MEMPROF_IN_STACKS, std::vector<char>(stackSize)};
    read = [](const process_image *image, uint64_t at, void *to, size_t size) -> ssize_t {
      const auto &self = *static_cast<const Process *>(image);
      if (!self.readsLeft || !--self.readsLeft)
        return 0;
      if (at - self.unreadablePage < page)
        return -1;
      size = at < self.unreadablePage ? std::min(size, self.unreadablePage - at) : size;
      for (const auto &[start, region] : self.memory)
        if (at - start < region.bytes.size()) {
          size = std::min(size, region.bytes.size() - (at - start));
          memcpy(to, &region.bytes[at - start], size);
          return ssize_t(size);
        }
      return -1;
    };
    list_regions = [](const process_image *image, mp_list *list) {
      for (const auto &[start, region] : static_cast<const Process *>(image)->memory) {
        auto *added =
            static_cast<image_region_details *>(mp_list_add(list, 1, sizeof(image_region_details)));
        added->region.range = {start, region.bytes.size()};
        added->region.resident = added->region.anonymous = region.bytes.size();
        added->region.is_readable = start != static_cast<const Process *>(image)->closedRegion;
        added->part = region.part;
        strcpy(added->region.name, start == stack ? "[stack]" : "");
      }
      return true;
    };
    for_each_used = [](const process_image *, const mp_region *region, mp_page_range_visitor *visit,
                       void *context) { return visit(context, region->range), true; };
  }

  void store(uintptr_t at, uintptr_t value) {
    auto &[start, region] = *std::prev(memory.upper_bound(at));
    memcpy(&region.bytes.at(at - start), &value, sizeof value);
  }

  // Adds a block after the last, with the next label unless one is given.
  uintptr_t add(size_t size, int label = -1) {
    const uintptr_t start =
        blocks.empty() ? heap + 16 : mp_round_up(blocks.back().start + blocks.back().size + 1, 16);
    blocks.push_back({start, size, uint32_t(label < 0 ? blocks.size() + 1 : size_t(label))});
    return start;
  }

  Result scan(size_t allowance = 0) {
    const std::string folder = testing::TempDir();
    const char *const folders[] = {allowance ? nullptr : folder.c_str(), nullptr};
    mp_stopped_thread thread{};
    thread.pointer = data + dataSize - page;
    thread.stack_in_use = stack + page;
    thread.register_count = registers.size();
    const mp_list threadList{&thread, 1}, registerList{registers.data(), registers.size()};
    const root_facts facts{&threadList, &registerList};
    const edge_rules rules{};
    heap_scan state;
    heap_scan_open(&state, this, folders, true);
    state.space.allowance = allowance;
    for (const Block &block : blocks)
      graph_add_block(&state.graph, {block.start, block.size}, block.label, 0);
    heap_scan_read(&state, &facts, &rules);
    heap_scan_analyse(&state, nullptr, nullptr);
    Result result{state.outcome, state.retention};
    const auto *rows = static_cast<const mp_scan_row *>(state.rows.items);
    for (size_t index = 0; index < state.rows.count; index++) {
      const memprof_holder &row = rows[index].retainer;
      result.dropped += row.kind == MEMPROF_HOLDER_DROPPED ? row.blocks : 0;
      if (row.kind <= MEMPROF_HOLDER_LOST_WITH)
        result.lost[row.subject] += row.bytes;
      std::set<uint64_t> path;
      for (const memprof_holder *each = &row;
           each->kind == MEMPROF_HOLDER_BLOCKS || each->kind == MEMPROF_HOLDER_SHARED;
           each = &rows[each->parent - 1].retainer)
        if (row.bytes && path.insert(each->subject).second)
          result.retained[each->subject] += row.bytes;
    }
    heap_scan_close(&state);
    EXPECT_EQ(state.space.in_memory, 0u);
    return result;
  }

  std::set<uint64_t> lostLabels() {
    const Result result = scan();
    EXPECT_EQ(result.outcome, MEMPROF_MARKING_DONE);
    std::set<uint64_t> labels;
    for (const auto &each : result.lost)
      labels.insert(each.first);
    return labels;
  }
};

using Labels = std::set<uint64_t>;

TEST(Scan, FindsRootsFromTheImageAlone) {
  Process process;
  process.store(data, process.add(24));
  process.registers = {0, process.add(24)};
  process.store(stack + page, process.add(24));
  process.store(stack + page - 8, process.add(24)); // Below the stack pointer.
  process.store(heap + 15 * page, process.add(24)); // In the allocator's free memory.
  EXPECT_EQ(process.lostLabels(), (Labels{4, 5}));
}

TEST(Scan, KnowsTheFormsOfPointers) {
  Process process;
  const uintptr_t tag = uintptr_t(0xbeef) << 48;
  process.store(data, process.add(24) + 23);
  process.store(data + 16, process.add(24) + 24);
  process.store(data + 32, process.add(8) + 8); // As from new T[0].
  process.store(data + 48, (process.add(64) + 16) | tag);
  process.store(data + 64, (process.add(64) + 17) | tag);
  process.store(data + 80, (process.add(2 * page) + page) | tag);
  for (size_t shift = 1; shift < 8; shift++)
    process.store(data + 128 * shift + shift, process.add(24));
  EXPECT_EQ(process.lostLabels(), (Labels{2, 5, 6}));
}

TEST(Scan, IgnoresAPointerThatReachesPastItsBlock) {
  Process process;
  const uintptr_t fits = process.add(11), cut = process.add(10);
  process.registers = {fits, cut};
  process.store(fits + 3, process.add(8));
  process.store(cut + 3, process.add(8));
  EXPECT_EQ(process.lostLabels(), Labels{4});
}

TEST(Scan, FollowsMoreBlocksThanItsStackHolds) {
  constexpr size_t count = 5000;
  for (const bool is_lost : {false, true}) {
    Process process(128 * page);
    const uintptr_t table = process.add(8 * count);
    for (size_t index = 0; index < count; index++) {
      const uintptr_t leaf = process.add(8, 3), entry = process.add(8, 2);
      process.store(table + 8 * (index * 7 % count), entry);
      process.store(entry, leaf);
    }
    process.store(data, is_lost ? 0 : table);
    const std::map<uint64_t, uint64_t> all{{1, 8 * count}, {2, 8 * count}, {3, 8 * count}};
    const Result result = process.scan();
    EXPECT_EQ(result.lost, is_lost ? all : decltype(all){});
    EXPECT_EQ(result.dropped, size_t(is_lost));
  }
}

TEST(Scan, ReadsOnAfterAnUnreadablePage) {
  Process process;
  const uintptr_t large = process.add(4 * page);
  process.store(data, large);
  process.store(heap + page - 8, process.add(8));
  process.store(heap + 2 * page, process.add(8));
  process.unreadablePage = heap + page;
  EXPECT_EQ(process.lostLabels(), Labels{});
}

TEST(Scan, ReportsNoLeakThatAClosedPageMayDisprove) {
  Process process;
  process.store(data + page, process.add(24));
  process.closedRegion = process.unreadablePage = data;
  EXPECT_EQ(process.lostLabels(), Labels{});
  process.store(data, process.add(24));
  EXPECT_EQ(process.scan().outcome, MEMPROF_MARKING_NO_ACCESS);
}

TEST(Scan, HasNoResultIfTheProcessEndsAtAnyPoint) {
  Process process;
  process.store(data, process.add(24));
  process.scan();
  const size_t reads = SIZE_MAX - process.readsLeft;
  for (size_t count = 1; count <= reads; count++) {
    process.readsLeft = count;
    EXPECT_NE(process.scan().outcome, MEMPROF_MARKING_DONE) << count;
  }
}

TEST(Scan, GivesUpRetentionAndThenAllAsMemoryRunsOut) {
  constexpr size_t count = 300000;
  Process process(mp_round_up(32 * count + 16, page));
  for (uintptr_t index = 0, last = data; index < count; index++) {
    const uintptr_t next = process.add(16, 1);
    process.store(last, next);
    last = next;
  }
  EXPECT_EQ(process.scan().retained[1], 16 * count); // With the arrays on disk.
  std::set<std::pair<int, int>> outcomes;
  for (size_t allowance = 2 << 20; allowance < 10 << 20; allowance += 1 << 19) {
    Result result = process.scan(allowance);
    outcomes.emplace(result.outcome, result.retention);
    EXPECT_TRUE(result.lost.empty());
    EXPECT_EQ(result.retained[1], result.retention == MEMPROF_MARKING_DONE ? 16 * count : 0);
  }
  EXPECT_EQ(outcomes, (decltype(outcomes){{MEMPROF_MARKING_NO_MEMORY, MEMPROF_MARKING_NO_MEMORY},
                                          {MEMPROF_MARKING_DONE, MEMPROF_MARKING_NO_MEMORY},
                                          {MEMPROF_MARKING_DONE, MEMPROF_MARKING_DONE}}));
}

using Edges = std::vector<std::vector<size_t>>;

// The naive reference: a search that does not enter blocks with the label `without`.
std::set<size_t> reached(const Process &process, const Edges &edges, std::vector<size_t> waiting,
                         uint32_t without = 0) {
  std::set<size_t> seen;
  while (!waiting.empty()) {
    const size_t block = waiting.back();
    waiting.pop_back();
    if (process.blocks[block].label != without && seen.insert(block).second)
      waiting.insert(waiting.end(), edges[block].begin(), edges[block].end());
  }
  return seen;
}

TEST(Scan, AgreesWithTheDefinitionsOnRandomGraphs) {
  for (unsigned seed = 0; seed < 300; seed++) {
    std::mt19937_64 random(seed);
    const size_t count = 1 + random() % (seed % 3 ? 12 : 120), labels = 1 + random() % 8,
                 density = 1 + random() % 6;
    Process process(64 * page);
    for (size_t index = 0; index < count; index++)
      process.add(1 + random() % 200, int(1 + random() % labels));
    Edges edges(count + 1); // The last are the roots'.
    for (size_t source = 0; source <= count; source++) {
      const Block from = source < count ? process.blocks[source] : Block{data, 200, 0};
      for (size_t offset = 0; offset + 24 <= from.size; offset += 24) {
        if (random() % 12 >= density)
          continue;
        const Block &to = process.blocks[edges[source].emplace_back(random() % count)];
        const size_t form = random() % 3;
        process.store(from.start + offset + (form == 1 ? 1 + random() % 7 : 0),
                      form == 2 ? to.start | random() << 48 : to.start + random() % to.size);
      }
    }

    Result expected{};
    const std::set<size_t> reachable = reached(process, edges, edges[count]);
    std::map<size_t, std::set<size_t>> leadsTo;
    for (size_t block = 0; block < count; block++)
      if (!reachable.count(block)) {
        expected.lost[process.blocks[block].label] += process.blocks[block].size;
        leadsTo[block] = reached(process, edges, {block});
      }
    for (const auto &[block, targets] : leadsTo) { // The lowest of a cycle that nothing leads to.
      bool isDropped = true;
      for (const auto &[other, its] : leadsTo)
        isDropped &= !its.count(block) || (targets.count(other) && other >= block);
      expected.dropped += isDropped;
    }
    for (uint32_t label = 1; label <= labels; label++) {
      const std::set<size_t> still = reached(process, edges, edges[count], label);
      for (const size_t block : reachable)
        if (!still.count(block))
          expected.retained[label] += process.blocks[block].size;
    }

    const Result result = process.scan();
    ASSERT_EQ(result.retention, MEMPROF_MARKING_DONE) << seed;
    ASSERT_EQ(result.lost, expected.lost) << seed;
    ASSERT_EQ(result.dropped, expected.dropped) << seed;
    ASSERT_EQ(result.retained, expected.retained) << seed;
  }
}

TEST(Headroom, IsTheLeastOfTheMachineAndEachGroup) {
  std::string root = testing::TempDir() + "/headroom-XXXXXX";
  ASSERT_TRUE(mkdtemp(root.data()));
  const auto write = [&](const std::string &name, const char *text) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text;
    return memory_headroom(root.c_str());
  };
  EXPECT_EQ(memory_headroom(root.c_str()), SIZE_MAX);
  EXPECT_EQ(write("/proc/meminfo", "MemFree: 1 kB\nMemAvailable:    100 kB\n"), 102400u);
  write("/proc/self/cgroup", "4:memory:/not/mounted\n0::/outer/inner\n");
  EXPECT_EQ(write("/sys/fs/cgroup/outer/inner/memory.max", "max\n"), 102400u);
  write("/sys/fs/cgroup/outer/memory.max", "9000\n");
  EXPECT_EQ(write("/sys/fs/cgroup/outer/memory.current", "8000\n"), 1000u);
  EXPECT_EQ(write("/sys/fs/cgroup/outer/memory.stat", "inactive_file 30\nactive_file 4\n"), 1034u);
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "500\n");
  EXPECT_EQ(write("/sys/fs/cgroup/memory/memory.usage_in_bytes", "600\n"), 0u);
  EXPECT_EQ(write("/sys/fs/cgroup/memory/memory.stat", "total_inactive_file 300\n"), 200u);
  std::filesystem::remove_all(root);
}

} // namespace
