// Blocks from malloc. Each comment has what check_stack_types.py expects of the line.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

typedef struct {
  double x, y;
} Point;
struct node {
  struct node *next;
  long key;
};
struct text {
  size_t length;
  char letters[];
};
struct header {
  size_t used, capacity;
};
struct shape {
  long kind, colour;
};
struct circle {
  struct shape shape;
  double radius, weight;
};
struct table {
  long count;
  Point *points;
  struct node **buckets;
};
struct padded {
  char flag;
  double price;
  unsigned low : 3, high : 9;
  long id;
  char grade;
};

void keep(const void *block);
void other_nodes(void);
volatile size_t many = 100;
Point *global_point;

APART void *checked(size_t size) {
  void *block = malloc(size);
  if (!block)
    abort();
  return block;
}

APART void *with_size_before(size_t size) {
  size_t *block = malloc(size + sizeof *block);
  *block = size;
  return block + 1;
}

char *arena_next;
APART void *from_arena(size_t size) {
  void *chunk = malloc(4096);
  arena_next = (char *)chunk + size;
  return chunk;
}

APART struct shape *new_shape(size_t size) {
  struct shape *shape = malloc(size);
  shape->kind = 1;
  return shape;
}

APART void objects(void) {
  for (size_t index = 0; index < many; index++) {
    Point *point = malloc(sizeof *point); // is Point
    point->x = 1;
    keep(point);
    struct padded *padded = calloc(1, sizeof *padded); // is padded
    keep(padded);
    padded->id = 1;
    struct node *node = checked(sizeof *node); // is node
    node->key = 2;
    keep(node);
    struct text *text = malloc(sizeof *text + index); // is text
    text->length = index;
    keep(text);
  }
  global_point = malloc(sizeof(Point)); // may be Point
  keep(global_point);
}

APART void arrays(struct table *table) {
  const size_t count = many;
  Point *points = malloc(count * sizeof *points); // is Point[]
  for (size_t index = 0; index < count; index++)
    points[index].x = (double)index;
  keep(points);
  Point **pointers = calloc(count, sizeof *pointers); // is Point *[]
  keep(pointers);
  pointers[1] = points;
  table->buckets = calloc(count, sizeof *table->buckets); // is node *[]
  keep(table);
  uint16_t *numbers = realloc(NULL, count * sizeof *numbers); // is unsigned short[]
  keep(numbers);
  numbers[1] = 1;
  keep(strdup((const char *)table)); // is char[]
}

APART void set_up(size_t capacity, struct header *header) {
  header->used = many;
  header->capacity = capacity;
}

// In each, the pointer's type is not that of the block.
APART void traps(void) {
  struct header *header = malloc(sizeof *header + 16 * many); // untyped
  header->used = 0;
  keep(header);
  struct header *later = malloc(sizeof *later + 16 * many); // untyped
  set_up(many, later);
  keep(later);
  struct node *chunk = calloc(1, 4096); // untyped
  keep(chunk);
  keep(chunk->next);
  Point *odd = malloc(sizeof *odd + 3); // untyped
  keep(odd);
  odd->x = 1;
  struct circle *circle = (struct circle *)new_shape(sizeof *circle); // is circle
  circle->radius = 1;
  keep(circle);
  keep(new_shape(sizeof(struct circle)));                  // untyped
  Point *after_size = with_size_before(sizeof(Point) + 8); // untyped
  keep(after_size);
  Point *first_in_arena = from_arena(sizeof(Point)); // untyped
  keep(first_in_arena);
  keep(first_in_arena + 1);
  void *either = malloc(16); // untyped
  Point *as_point = either;
  struct shape *as_shape = either;
  keep(as_point);
  keep(as_shape);
  keep(malloc(48)); // untyped
}

int main(void) {
  static struct table table;
  objects();
  arrays(&table);
  traps();
  other_nodes();
}
