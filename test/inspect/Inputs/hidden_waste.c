// Blocks whose meaningless bytes would hide duplicates, or make them. Every new block is filled with
// junk, as recycled memory is. With an argument it waits for a line before it frees a block.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 2000 };

struct holed { // Equal, but for the holes and the rest of the name.
  char kind;
  long size;
  char name[20];
};

struct all {
  struct holed *holed[COUNT];
  char *texts[COUNT];             // Equal, but for the allocator's slack.
  char *unwritten[COUNT];         // No duplicates.
  unsigned char *messages[COUNT]; // They begin with one text, and differ after it.
} all;

static void *with_junk(size_t size, int junk) {
  void *volatile block = malloc(size);
  for (size_t at = 0; at + sizeof junk <= size; at += sizeof junk)
    memcpy((char *)block + at, &junk, sizeof junk);
  return block;
}

int main(int count, char **words) {
  for (int index = 0; index < COUNT; index++) {
    struct holed *holed = all.holed[index] = with_junk(sizeof *holed, index + 1);
    holed->kind = 1, holed->size = 2;
    strcpy(holed->name, "hidden-secret");
    free(with_junk(88, index + 1));
    all.texts[index] =
        strdup("a-hidden-secret-of-seventy-five-letters-which-leave-twelve-bytes-of-slack..");
    all.messages[index] = calloc(1, 120);
    memcpy(stpcpy((char *)all.messages[index], "the same header") + 1, &index, sizeof index);
  }
  for (int index = 0; index < COUNT; index++)
    all.unwritten[index] = malloc(200);
  char line;
  if (count > 1 && (write(1, "0\n", 2) < 0 || read(0, &line, 1) < 0))
    return !words;
  free(all.holed[0]);
}
