// Blocks from new and from containers. Each comment has what check_stack_types.py expects.
#include <array>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#define APART __attribute__((noinline))

struct Point {
  double x, y;
};
namespace shop {
struct Order {
  explicit Order(int id); // In the other unit, so clang only declares the class in this one.
  int id;
  std::string name;
};
} // namespace shop
namespace {
struct Hidden {
  long values[3];
};
} // namespace
struct Shape {
  virtual ~Shape() = default;
  long colour = 1;
};
struct Circle : Shape {}; // Of the same size.
struct Stamp {
  Stamp() : seconds(1), zone(2) {}
  int seconds, zone;
};
struct Filler {
  explicit Filler(int *numbers) : first(numbers) { numbers[0] = 7; }
  int *first;
};

void keep(const void *block);
volatile int many = 100;

APART void containers() {
  const int count = many;
  std::vector<Point> points;
  std::vector<const Point *> pointers;
  std::vector<std::vector<unsigned long>> rows;
  std::vector<std::array<short, 3>> triples;
  std::vector<std::string> names;
  std::vector<Hidden> hidden;
  std::list<Point> list;
  std::map<std::string, Point> map;
  std::unordered_set<long> set;
  for (int index = 0; index < count; index++) {
    points.push_back({1, 2});    // is Point[]
    pointers.push_back(nullptr); // is const Point *[]
    list.push_back({1, 2});      // is list node of Point
    set.insert(index);           // is hash node of long | hash buckets
  }
  rows.reserve(count);         // is std::vector<unsigned long>[]
  triples.reserve(count);      // is std::array<short, 3>[]
  names.resize(count);         // is std::string[]
  hidden.reserve(count);       // is Hidden[]
  names[0].assign(count, 'a'); // is char[]
  map["key"].x = 1;            // is tree node of std::pair<const std::string, Point>
  for (const void *each : std::initializer_list<const void *>{&points, &pointers, &rows, &triples,
                                                              &names, &hidden, &list, &map, &set})
    keep(each);
}

APART void objects() {
  keep(new shop::Order(1));       // is shop::Order
  keep(new Stamp);                // is Stamp
  Point *point = new Point{1, 2}; // is Point
  keep(point);
  point->x = 3;
  Point *points = new Point[many]; // is Point[]
  keep(points);
  keep(points + 1);
  Shape *shape = new Circle; // is Circle
  keep(shape);
  auto shared = std::make_shared<Point>(); // is shared Point
  keep(&shared);
  auto unique = std::make_unique<shop::Order>(2); // is shop::Order
  keep(&unique);
}

// In each, some code takes the block for a type that it does not have.
APART void traps() {
  Filler filler(new int[2]); // may be int[]
  keep(filler.first);
  Shape *unmade = static_cast<Shape *>(operator new(sizeof(Circle))); // untyped
  keep(unmade);
  keep(unmade);
}

int main() {
  containers();
  objects();
  traps();
}
