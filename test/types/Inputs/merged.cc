// Containers whose elements have one size, so that -flto folds their allocators.
#include <list>
#include <unordered_set>
#include <vector>

struct Point {
  double x, y;
};
namespace {
struct Wide {
  long values[4];
};
} // namespace
const void *volatile kept;

int main(int count, char **) {
  std::vector<Point> points;
  std::vector<Point *> pointers;
  std::vector<Wide> wide;
  std::list<Point> list;
  std::unordered_set<long> set;
  for (int index = 0; index < 50 * count; index++) {
    points.push_back({1, 2});    // may be Point[]
    pointers.push_back(nullptr); // may be Point *[]
    wide.push_back({});          // may be Wide[]
    list.push_back({1, 2});      // may be list node of Point
    set.insert(index);           // may be hash node of long | hash buckets
  }
  kept = &points, kept = &pointers, kept = &wide, kept = &list, kept = &set;
}
