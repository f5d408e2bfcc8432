// A second unit, with another struct of the same name and size.
#include <stdlib.h>

struct node {
  float weights[4];
};

const void *volatile kept;
void keep(const void *block) { kept = block; }

void other_nodes(void) {
  struct node *node = malloc(sizeof *node); // is node
  node->weights[0] = 1;
  kept = node;
}
