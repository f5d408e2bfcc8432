#include <string>

namespace shop {
struct Order {
  explicit Order(int id);
  int id;
  std::string name;
};
Order::Order(int number) : id(number) {}
} // namespace shop

const void *volatile kept;
void keep(const void *block) { kept = block; }
