// heap_graph SHAPE COUNT: builds that many blocks, and leaves them all reachable.
//
// list:     each block points to the previous one
// shuffled: the same, with the blocks in random address order
// tree:     a binary tree with parent pointers
// table:    a hash table's chains, and a list through all blocks
// random:   each block points to the previous one, and to two others
#include "random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
  struct node *links[3];
};

static void *volatile root, *volatile table, *volatile order;

__attribute__((noinline)) static struct node *even_node(void) {
  struct node *node = malloc(sizeof *node);
  return *node = (struct node){{NULL}}, node;
}

__attribute__((noinline)) static struct node *odd_node(void) {
  struct node *node = malloc(sizeof *node + 8);
  return *node = (struct node){{NULL}}, node;
}

int main(int argument_count, char **arguments) {
  if (argument_count != 3)
    return 2;
  const char *shape = arguments[1];
  const size_t count = strtoul(arguments[2], NULL, 10);
  uint64_t state = 1;
  struct node **nodes = malloc(count * sizeof(void *));
  for (size_t index = 0; index < count; index++)
    nodes[index] = index % 2 ? odd_node() : even_node();
  for (size_t index = count; index > 1 && strcmp(shape, "list") != 0; index--) {
    struct node **other = &nodes[next_random(&state) % index], *node = *other;
    *other = nodes[index - 1];
    nodes[index - 1] = node;
  }
  struct node **buckets = table = !strcmp(shape, "table") ? calloc(count, sizeof(void *)) : NULL;
  const int is_tree = !strcmp(shape, "tree"), is_random = !strcmp(shape, "random");
  for (size_t index = 1; index < count; index++) {
    struct node *node = nodes[index], *parent = nodes[is_tree ? (index - 1) / 2 : index - 1];
    parent->links[is_tree ? index % 2 : 0] = node;
    if (is_tree)
      node->links[2] = parent;
    for (size_t link = 1; is_random && link < 3; link++)
      node->links[link] = nodes[next_random(&state) % count];
    if (buckets) {
      struct node **bucket = &buckets[next_random(&state) % count];
      node->links[1] = *bucket;
      *bucket = node;
    }
  }
  root = nodes[0];
  order = memset(nodes, 0, count * sizeof(void *)); // Freed, it would leave room for a profiler.
  printf("%zu\n", count);
  return 0;
}
