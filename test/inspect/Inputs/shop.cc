// A threaded service with a known heap. It prints its process id, and answers each order.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <map>
#include <memory>
#include <pthread.h>
#include <semaphore.h>
#include <string>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

struct Item {
  virtual ~Item() {}
  virtual int price() = 0;
};
struct Tagged {
  virtual ~Tagged() {}
};
struct Order : Item, Tagged {
  char text[80] = "a-secret-in-a-block";
  int price() override { return 1; }
};
struct Receipt : Item {
  char text[184] = "";
  int price() override { return 2; }
};
namespace {
struct Local : Item {
  char text[40] = "";
  int price() override { return 3; }
};
} // namespace

std::map<int, Order *> orders;
std::vector<std::shared_ptr<Receipt>> receipts;
std::vector<Local *> locals;
void *volatile others[16];
thread_local void *volatile own;
sem_t ready, never;

#define APART __attribute__((noinline))

APART void grow() {
  for (int count = 0; count < 1000; count++)
    orders[orders.size()] = new Order;
}

// The sizes are those of no other block, so that no stale pointer leads to one.
APART void leak() {
  static void *volatile last;
  for (int count = 0; count < 10; count++)
    last = calloc(1, 3000);
  last = nullptr;
}

APART void wipe_stack() {
  volatile char room[16384];
  for (volatile char &byte : room)
    byte = 0;
}

// Blocks that begin with a vtable pointer, and are no such object.
APART void mislead() {
  Order order;
  Item *item = new (malloc(424)) Receipt;
  item->~Item(); // Without optimisation, this leaves the vtable pointer of Item.
  others[0] = item;
  others[1] = memcpy(calloc(1, 520), (void *)&order, sizeof(void *));
  others[2] = memcpy(calloc(1, 104), (void *)static_cast<Tagged *>(&order), sizeof(void *));
  // A vtable whose name is in a block.
  void **fake = (void **)calloc(1, 616), **real = *(void ***)(void *)&order;
  fake[0] = fake + 4, fake[3] = fake + 8, fake[4] = real[0], fake[9] = fake + 12;
  fake[8] = real[-1] ? *(void **)real[-1] : nullptr;
  strcpy((char *)(fake + 12), "6Forged");
  others[3] = fake;
}

// The only pointers to these blocks are in memory that the program has taken for itself.
APART void hide() {
  *(void **)sbrk(4096) = calloc(1, 1100);
  *(void **)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) =
      calloc(1, 1200);
}

void *work(void *) {
  prctl(PR_SET_NAME, "worker");
  void *volatile on_stack = calloc(1, 70000);
  own = calloc(1, 50000);
  sem_post(&ready);
  sem_wait(&never);
  return on_stack;
}

void *end_at_once(void *) {
  void *result = calloc(1, 1300);
  sem_post(&ready);
  return result;
}

void *churn(void *) {
  for (void *volatile blocks[64] = {};;)
    for (void *volatile &block : blocks) {
      free(block);
      block = malloc(rand() % 50 ? rand() % 5000 : 300000);
    }
}

void serve() {
  for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    const std::string order(line, strlen(line) - 1);
    pthread_t thread;
    if (order == "used") {
      printf("%zu\n", mallinfo2().uordblks + mallinfo2().hblkhd);
      continue;
    }
    order == "grow"    ? grow()
    : order == "leak"  ? leak()
    : order == "churn" ? (void)pthread_create(&thread, nullptr, churn, nullptr)
    : order == "hole"
        ? (void)madvise(memset(mmap(nullptr, 4096, 3, 0x22, -1, 0), 1, 1), 4096, MADV_DONTDUMP)
        : (void)0;
    wipe_stack();
    puts("done");
  }
}

#ifdef FIBER
// Serves on a fiber whose stack lies above this function's frame.
APART void serve_below(char *stack, size_t size) {
  static ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {stack, 0, size};
  makecontext(&fiber, serve, 0);
  void *volatile below[64] = {calloc(1, 1400)};
  setcontext(&fiber);
  free(below[0]);
}
#endif

int main() {
  pthread_t thread;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  for (int count = 0; count < 5; count++)
    grow();
  for (int count = 0; count < 300; count++)
    receipts.push_back(std::make_shared<Receipt>()), locals.push_back(new Local);
  mislead();
  hide();
  for (auto *start : {work, end_at_once})
    pthread_create(&thread, nullptr, start, nullptr), sem_wait(&ready);
  printf("%d\n", getpid());
  fflush(stdout);
#ifdef FIBER
  char stack[1 << 17];
  serve_below(stack, sizeof stack);
#endif
  serve();
  _exit(0);
}
