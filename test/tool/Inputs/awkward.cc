// Loses a block in a scope, and keeps one of a type whose name has hundreds of characters.
#include <memprof/scope.h>

namespace shop {
struct Order {};
template <class First, class Second> struct Box {
  virtual ~Box() = default;
  char bytes[100];
};
template <int Depth> struct Nested {
  using Type = Box<typename Nested<Depth - 1>::Type, Order>;
};
template <> struct Nested<0> {
  using Type = int;
};
} // namespace shop

void *volatile kept;

int main() {
  const memprof_scope scope = memprof_scope_begin("load");
  kept = new char[5000];
  memprof_scope_end(scope);
  kept = new shop::Nested<20>::Type;
}
