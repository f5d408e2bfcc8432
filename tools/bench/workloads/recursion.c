// Allocates at every level of a recursion whose depth varies from 1 to 200, by three functions
// that call each other.

#include "random.h"

#include <stdio.h>
#include <stdlib.h>

struct node {
  struct node *child;
  long value;
};

static struct node *parse_sum(int depth);

__attribute__((noinline)) static struct node *make_node(struct node *child, long value) {
  struct node *node = malloc(sizeof *node + (size_t)value % 64);
  *node = (struct node){child, value};
  return node;
}

__attribute__((noinline)) static struct node *parse_factor(int depth) {
  struct node *node = make_node(depth > 0 ? parse_sum(depth - 1) : NULL, depth);
  node->value += 1;
  return node;
}

__attribute__((noinline)) static struct node *parse_product(int depth) {
  struct node *node = make_node(parse_factor(depth - 1), depth);
  node->value += 2;
  return node;
}

__attribute__((noinline)) static struct node *parse_sum(int depth) {
  struct node *node = make_node(depth % 7 ? parse_product(depth) : parse_factor(depth), depth);
  node->value += 3;
  return node;
}

int main(void) {
  uint64_t state = 1;
  long total = 0;
  for (int round = 0; round < 30000; round++) {
    for (struct node *node = parse_sum(1 + (int)(next_random(&state) % 130)), *next; node;
         node = next) {
      total += node->value;
      next = node->child;
      free(node);
    }
  }
  printf("%ld\n", total);
  return 0;
}
