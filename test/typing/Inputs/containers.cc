// A heap with each standard container, reached from globals, thread-local variables and frames.
// Every element type is used once, in a number of blocks that tells it from the others. The program
// prints its process id, and waits for the end of its input.

#include <array>
#include <cstdio>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <pthread.h>
#include <semaphore.h>
#include <set>
#include <string>
#include <sys/prctl.h>
#include <tuple>
#include <unistd.h>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#define APART __attribute__((noinline))
#define PLAIN(name)                                                                                \
  struct name {                                                                                    \
    long values[5];                                                                                \
  }

PLAIN(Point);
PLAIN(Listed);
PLAIN(Forward);
PLAIN(Mapped);
PLAIN(Hashed);
PLAIN(Queued);
PLAIN(Unique);
PLAIN(Counted);
PLAIN(Apart);
PLAIN(Maybe);
PLAIN(Chosen);
PLAIN(Unchosen);
PLAIN(Tupled);
PLAIN(Many);
PLAIN(OfThread);
PLAIN(OnStack);
PLAIN(InRegister);
PLAIN(OfWorker);
PLAIN(Popped);
PLAIN(Static);
PLAIN(Reset);
PLAIN(Held);

struct Shape {
  virtual ~Shape() {}
};
struct Named {
  virtual ~Named() {}
  long id = 0;
};
struct Circle : Shape, Named {
  std::unique_ptr<Held> held{new Held()};
};
struct Closing {
  ~Closing() { asm volatile("" ::: "memory"); }
  long values[3] = {};
};

struct Shop;
struct Order;
struct Line {
  Order *order;
  long price;
};
struct Customer {
  long values[9];
};
struct Order {
  Shop *shop;
  Customer *customer; // Shared with Shop::customers, which owns it no more than this does.
  std::string note;
  std::vector<Line *> lines;
};
struct Job {
  Queued *queued;
  char rest[4088]; // So that a chunk of libstdc++ has one, and one of libc++ has 16.
};

struct Shop {
  std::vector<Order *> orders;
  std::vector<Customer *> customers;
  std::vector<std::vector<Point>> routes;
  std::list<Listed> listed;
  std::forward_list<Forward> forward;
  std::map<int, Mapped> mapped;
  std::set<short> shorts;
  std::unordered_map<std::string, Hashed> hashed;
  std::unordered_set<long> longs;
  std::deque<Job> jobs;
  std::array<std::unique_ptr<Unique>, 11> uniques;
  std::vector<std::shared_ptr<Counted>> counted;
  std::shared_ptr<Apart> apart;
  std::optional<std::vector<Maybe>> maybe;
  std::optional<Reset *> reset;
  std::variant<Unchosen *, Chosen *> chosen;
  std::tuple<int, Tupled *> tupled;
  std::unique_ptr<Many[]> many;
  std::vector<Named *> named;
  std::vector<Popped *> popped;
  Closing *closing;
};

Shop *the_shop;
void *volatile hidden[4];
thread_local std::vector<OfThread> of_thread;
sem_t ready, never;

APART void add_orders(Shop &shop) {
  for (int count = 0; count < 7; count++)
    shop.customers.push_back(new Customer());
  for (int count = 0; count < 1000; count++) {
    Order *order = new Order{&shop, shop.customers[count % 7], {}, {}};
    order->note.assign(100, 'n');
    Line *first = new Line{order, 1}, *second = new Line{order, 2};
    order->lines = {first, second};
    shop.orders.push_back(order);
  }
}

APART void fill(Shop &shop) {
  add_orders(shop);
  shop.routes.assign(12, std::vector<Point>(10));
  shop.listed.resize(13);
  shop.forward.resize(14);
  for (int count = 0; count < 15; count++)
    shop.mapped[count], shop.shorts.insert(count), shop.longs.insert(count);
  for (int count = 0; count < 16; count++)
    shop.hashed[std::to_string(count)];
  for (int count = 0; count < 40; count++)
    shop.jobs.push_back({new Queued(), {}});
  for (auto &unique : shop.uniques)
    unique.reset(new Unique());
  for (int count = 0; count < 17; count++)
    shop.counted.push_back(std::make_shared<Counted>());
  shop.apart.reset(new Apart());
  shop.maybe.emplace(3);
  shop.chosen = new Chosen();
  shop.tupled = {1, new Tupled()};
  shop.many.reset(new Many[6]());
  for (int count = 0; count < 18; count++)
    shop.named.push_back(new Circle);
  shop.closing = new Closing[5];
  static Static *volatile once = new Static();
  (void)once;
}

// Leaves pointers where no element is in use. Their blocks are of another type.
APART void mislead(Shop &shop) {
  hidden[0] = calloc(1, sizeof(Popped));
  hidden[1] = calloc(1, sizeof(Reset));
  hidden[2] = calloc(1, sizeof(Queued));
  shop.popped.push_back((Popped *)hidden[0]);
  shop.reset = (Reset *)hidden[1];
  shop.jobs.push_front({(Queued *)hidden[2], {}});
  asm volatile("" ::: "memory");
  shop.popped.pop_back();
  shop.reset.reset();
  shop.jobs.pop_front();
}

void *work(void *) {
  std::list<OfWorker> own(19);
  of_thread.resize(4);
  sem_post(&ready);
  sem_wait(&never);
  return &own.front();
}

APART void wait_for_end() {
  printf("%d\n", getpid());
  fflush(stdout);
  while (getchar() != EOF) {
  }
}

APART long hold_in_register() {
  InRegister *kept = new InRegister();
  asm volatile("" : "+r"(kept) : : "memory");
  wait_for_end();
  return kept->values[0];
}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  the_shop = new Shop();
  fill(*the_shop);
  mislead(*the_shop);
  of_thread.resize(4);
  pthread_t thread;
  pthread_create(&thread, nullptr, work, nullptr);
  sem_wait(&ready);
  std::map<int, std::unique_ptr<OnStack>> on_stack;
  for (int count = 0; count < 20; count++)
    on_stack[count].reset(new OnStack());
  _exit((int)hold_in_register());
}
