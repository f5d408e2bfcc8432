// orders COUNT: holds COUNT Orders, and blocks of a few other types. It reads `price` most.
#include <cstdlib>
#include <list>
#include <vector>

namespace shop {
struct Order {
  bool is_open;
  double price;
  char note[48];
  long id;
  unsigned state : 3, region : 14;
};
} // namespace shop
struct Point {
  double x, y;
};
struct Base {
  virtual ~Base() = default;
  char tag = 0;
};
struct Derived : Base {
  char before = 0;
  long wide = 0;
  char after = 0;
};
struct __attribute__((packed)) Packed {
  char tag;
  long wide;
};

#define APART __attribute__((noinline))
void *volatile kept;

APART shop::Order *make_order() { return new shop::Order; }
APART Point *make_point() { return new Point; }
APART void *make_untyped(size_t size) { return kept = calloc(1, size); }
APART double price_of(const shop::Order *order) { return order->price; }

int main(int, char **arguments) {
  std::vector<shop::Order *> orders(atoi(arguments[1]));
  std::vector<Point> points(50);
  std::vector<Point *> pointers(30);
  std::list<Point> list(4);
  std::vector<Derived> derived(2);
  std::vector<Packed> packed(2);
  kept = &points, kept = &list, kept = &derived, kept = &packed, kept = &pointers;
  for (auto &order : orders)
    order = make_order(), order->price = 1, order->id = 2;
  pointers[0] = make_point();
  make_untyped(sizeof(Point));
  double sum = 0;
  for (int round = 0; round < 20; round++)
    for (auto *order : orders)
      sum += price_of(order), kept = order;
  return sum < 0;
}
