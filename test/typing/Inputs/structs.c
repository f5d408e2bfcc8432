// A heap in the manners of C, and pointers that must give no type. The program prints its process
// id, and waits for the end of its input.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define APART __attribute__((noinline))

// Hides from the compiler and from memprof what a block is allocated as.
static void *(*volatile allocate)(size_t, size_t) = calloc;

struct point {
  double x, y, z;
};
struct entry {
  struct entry *next;
  char *name;
  long values[3];
};
struct leaf {
  long values[7];
};
struct message {
  struct message *next;
  size_t length;
  char text[];
};
struct bag {
  size_t count;
  struct leaf *leaves[];
};
struct padded {
  struct padded *next;
  char *text;
}; // The text follows it.

typedef struct {
  int kind;
  long references;
} header;
typedef struct {
  header base;
  struct point *where;
  long rest[6];
} located;
typedef struct {
  header base;
  char *text;
  char *more[10];
} spoken;
// These two have one size, so a pointer to their header tells neither.
typedef struct {
  header base;
  long rest[21];
} twin;
typedef struct {
  header base;
  unsigned long rest[21];
} other_twin;

struct link {
  struct link *next, *previous;
};
struct task {
  long id[3];
  struct link link;
  long rest[4];
};

struct point *points;
struct entry **table;
struct message *messages;
struct bag *bag;
struct padded *padded;
header *objects[8];
struct link tasks = {&tasks, &tasks};
int *numbers;
twin *volatile no_twin;
other_twin *volatile no_other_twin;

APART static void build(void) {
  points = allocate(100, sizeof *points);
  numbers = allocate(1000, sizeof *numbers);
  table = allocate(16, sizeof *table);
  for (int count = 0; count < 50; count++) {
    struct entry *entry = allocate(1, sizeof *entry);
    *entry = (struct entry){table[count % 16], strdup("the name of an entry"), {0}};
    table[count % 16] = entry;
  }
  for (size_t count = 0; count < 21; count++) {
    struct message *message = allocate(1, sizeof *message + count * 8);
    message->next = messages;
    messages = message;
  }
  bag = allocate(1, sizeof *bag + 22 * sizeof *bag->leaves);
  while (bag->count < 22)
    bag->leaves[bag->count++] = allocate(1, sizeof(struct leaf));
  for (size_t count = 0; count < 23; count++) {
    struct padded *added = allocate(1, sizeof *added + 16 + count);
    *added = (struct padded){padded, (char *)(added + 1)};
    padded = added;
  }
  for (int count = 0; count < 3; count++) {
    located *first = allocate(1, sizeof *first);
    spoken *second = allocate(1, sizeof *second);
    first->where = allocate(1, sizeof *first->where);
    second->text = strdup("spoken");
    objects[count] = &first->base;
    objects[count + 3] = &second->base;
  }
  objects[6] = allocate(1, sizeof(twin));
  for (int count = 0; count < 24; count++) {
    struct task *task = allocate(1, sizeof *task);
    task->id[0] = 1L << 60;
    task->link = (struct link){tasks.next, &tasks};
    tasks.next = tasks.next->previous = &task->link;
  }
}

// No block has a type whose name begins with "wrong".
struct wrong_size {
  long values[5];
} *wrong_size;
struct wrong_contents {
  char *first, *second, *third;
} *wrong_contents;
struct wrong_numbers {
  long first;
  double second;
  long third;
} *wrong_numbers;
struct wrong_child {
  long values[13];
};
struct wrong_rival {
  struct wrong_child *child;
  long values[10];
} *wrong_rival;
struct wrong_other_rival {
  void *child;
  double values[10];
} *wrong_other_rival;
struct wrong_member {
  long values[15];
};
union {
  struct wrong_member *member;
  long number;
} in_union;
struct wrong_early {
  long values[17];
};
struct wrong_dead {
  long values[19];
};
struct wrong_tail {
  long values[23];
};
struct wrong_tail **with_tail;
char *wrong_text;
void *volatile hidden[8];

APART static void mislead(void) {
  wrong_size = allocate(1, 24);
  wrong_contents = memset(allocate(1, sizeof *wrong_contents), 'x', sizeof *wrong_contents);
  wrong_numbers = allocate(1, sizeof *wrong_numbers);
  memcpy(&wrong_numbers->second, &points, sizeof points);
  wrong_rival = allocate(1, sizeof *wrong_rival);
  wrong_rival->child = allocate(1, sizeof(struct wrong_child));
  wrong_other_rival = (void *)wrong_rival;
  in_union.member = allocate(1, sizeof(struct wrong_member));
  with_tail = memset(allocate(5, sizeof *with_tail), 'x', 4 * sizeof *with_tail);
  with_tail[0] = with_tail[1] = NULL;
  with_tail[4] = allocate(1, sizeof(struct wrong_tail));
  wrong_text = allocate(1, 200);
  memcpy(wrong_text, &points, sizeof points);
  hidden[0] = allocate(1, sizeof(struct wrong_early));
  hidden[1] = allocate(1, sizeof(struct wrong_dead));
}

// The blocks of one stack, of which only the first has a pointer with a type.
struct cargo {
  long values[25];
};
struct sibling {
  struct cargo *cargo;
  long values[26];
} *first_sibling;
void *volatile siblings[25];

APART static void add_siblings(void) {
  for (volatile int count = 0; count < 25; count++) {
    hidden[2] = allocate(1, sizeof(struct cargo));
    siblings[count] = allocate(1, sizeof(struct sibling));
    memcpy(siblings[count], (void *)&hidden[2], sizeof(void *));
  }
  first_sibling = siblings[0];
}

// The first call leaves a pointer in `early`, which the second has not yet declared as it waits.
APART static void serve(int waits) {
  {
    struct wrong_dead *volatile dead = hidden[1];
    (void)dead;
  }
  if (waits) {
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF) {
    }
    _exit(0);
  }
  struct wrong_early *volatile early = hidden[0];
  (void)early;
}

int main(void) {
  static void (*volatile call)(int) = serve;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  build();
  mislead();
  add_siblings();
  call(0);
  call(1);
  return 0;
}
