// Has each kind of waste once, in known amounts, and frees everything. With an argument that names
// a kind, it follows the advice for that kind. It prints the allocator's bytes in use, and with the
// argument "wait" it first waits for a line.
#include <cstdio>
#include <cstdlib>
#include <malloc.h>
#include <memory>
#include <string>
#include <unistd.h>
#include <unordered_map>
#include <vector>

enum { COUNT = 10000 };

struct Person { // The 100 cities have 47 letters each.
  std::string city;
  long id;
};
struct Series {
  std::vector<int> points;
};
struct Padded {
  char flag;
  double price;
  char side;
  double volume;
  char state;
  long id;
};
struct Packed {
  double price, volume;
  long id;
  char flag, side, state;
};
struct Account {
  long id, balance;
  std::string note; // Empty in all but each hundredth.
  long owner, opened;
};
struct SlimAccount {
  long id, balance, owner, opened;
};
struct Cell {
  long value;
};

struct World {
  std::vector<Person> people;
  std::vector<Series> series;
  std::vector<Padded> trades;
  std::vector<Packed> packed_trades;
  std::vector<std::unique_ptr<Account>> accounts;
  std::vector<std::unique_ptr<SlimAccount>> slim_accounts;
  std::vector<std::unique_ptr<Cell>> cells;
  std::vector<Cell> pooled_cells;
  std::unordered_map<int, int> table;
};
World *world;

__attribute__((noinline)) void add_people(bool is_fixed) {
  world->people.reserve(COUNT);
  for (int index = 0; index < COUNT; index++) {
    char city[48];
    snprintf(city, sizeof city, "a-planted-secret-%030d", index % 100);
    world->people.push_back({is_fixed && index >= 100 ? "" : city, index});
  }
}

__attribute__((noinline)) void add_series(bool is_fixed) {
  world->series.resize(COUNT);
  int next = 0;
  for (Series &each : world->series) {
    each.points.reserve(is_fixed ? 20 : 100);
    while (each.points.size() < 20)
      each.points.push_back(++next);
  }
}

template <typename Trade> __attribute__((noinline)) void add_trades(std::vector<Trade> &trades) {
  trades.resize(COUNT);
  int next = 0;
  for (Trade &each : trades) {
    each.id = each.price = each.volume = ++next;
    each.flag = each.side = each.state = (char)next;
  }
}

template <typename Kind>
__attribute__((noinline)) void add_accounts(std::vector<std::unique_ptr<Kind>> &accounts) {
  for (long index = 0; index < COUNT; index++) {
    accounts.emplace_back(new Kind());
    Kind &added = *accounts.back();
    added.id = added.balance = added.owner = added.opened = index;
  }
}

__attribute__((noinline)) void add_cells(bool is_fixed) {
  world->cells.resize(COUNT);
  if (is_fixed)
    world->pooled_cells.reserve(COUNT);
  for (long index = 0; index < COUNT; index++)
    if (is_fixed)
      world->pooled_cells.push_back({index + 1});
    else
      world->cells[index].reset(new Cell{index + 1});
}

int main(int count, char **words) {
  const std::string fix = words[count - 1];
  world = new World;
  add_people(fix == "duplicates");
  add_series(fix == "unused_capacity");
  if (fix == "padding")
    add_trades(world->packed_trades);
  else
    add_trades(world->trades);
  world->accounts.reserve(COUNT);
  world->slim_accounts.reserve(COUNT);
  if (fix == "constant_field")
    add_accounts(world->slim_accounts);
  else
    add_accounts(world->accounts);
  for (size_t index = 0; index < world->accounts.size(); index += 100)
    world->accounts[index]->note = "rare";
  world->table.reserve(50000);
  for (int index = 0; index < 100; index++)
    world->table[index] = index;
  if (fix == "rehash")
    world->table.rehash(0);
  add_cells(fix == "small_blocks");
  const struct mallinfo2 used = mallinfo2();
  char line[32];
  if (write(1, line, snprintf(line, sizeof line, "%zu\n", used.uordblks + used.hblkhd)) < 0 ||
      (fix == "wait" && read(0, line, 1) < 0))
    return 1;
  delete world;
}
