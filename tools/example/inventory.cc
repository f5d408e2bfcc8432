// A tidy program that wastes memory in several ways. docs/waste.md examines it.
#include <memory>
#include <string>
#include <vector>

struct Item {
  bool is_listed;
  double price;
  bool is_fragile;
  std::string supplier;
  std::string comment;
  std::vector<int> sales;
  int id;
};

struct Inventory {
  std::vector<std::unique_ptr<Item>> items;
};

Inventory inventory;

void add_item(int id) {
  Item *item = new Item{id % 2 == 0, id * 0.5, id % 3 == 0, "", "", {}, id};
  item->supplier = "International Widgets and Gadgets, warehouse " + std::to_string(id % 20);
  item->sales.reserve(64);
  for (int day = 0; day <= id % 30; day++)
    item->sales.push_back(id + day);
  inventory.items.emplace_back(item);
}

int main() {
  for (int id = 0; id < 50000; id++)
    add_item(id);
}
