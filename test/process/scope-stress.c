// Scopes agree with a simple model over random operations, and survive signals and forks.
//
// RUN: %cc -O1 -g -fno-builtin -I %source/include %s -o program
// RUN: peaks() { memprof report "$@" --json | %json '"\n".join(sorted(s["name"] + " " + str(s["peak"]) for s in run["scopes"]))'; }
// RUN: for seed in 1 2; do memprof run -q -o random$seed -- ./program random $seed > expected && \
// RUN:   peaks random$seed | diff - expected || exit 1; done
//
// Signal handlers begin scopes at any instruction, and the process forks while threads are in one.
// RUN: memprof run -q -o storm -- ./program storm && peaks storm | grep -x "child 333"
//
// Past the limit, the names are joined and no scope passes a gate.
// RUN: memprof run -q -o many -- ./program many
// RUN: %status 2 memprof check many --scope '[other scopes]' --allocations 1M | grep "allocations: 10,.*past a limit"

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <memprof/scope.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

// Names from NAMES / 2 on are thread scopes.
enum { NAMES = 8, SLOTS = 3000, NODE_LIMIT = 1 << 20 };

static struct {
  memprof_scope token;
  long begun, live, peak; // `begun` is the step at which it began, or 0 if it is not open.
} model[NAMES];

static void end_with_inner(int name) {
  const long begun = model[name].begun;
  memprof_scope_end(model[name].token);
  for (int other = 0; other < NAMES; other++)
    if (other / (NAMES / 2) == name / (NAMES / 2) && model[other].begun >= begun)
      model[other].begun = 0;
}

static void count_in_model(long step, long bytes) {
  for (int name = 0; name < NAMES; name++)
    if (model[name].begun && model[name].begun < step &&
        (model[name].live += bytes) > model[name].peak)
      model[name].peak = model[name].live;
}

static void act_at_random(unsigned seed) {
  static struct {
    void *block;
    long size, step;
  } slots[SLOTS];
  for (long step = 1; step < 200000; step++) {
    const int choice = rand_r(&seed), name = choice % NAMES;
    const char text[] = {(char)('a' + name), 0};
    if (choice / NAMES % (20 << name % (NAMES / 2) * 2)) {
      __typeof__(*slots) *slot = &slots[rand_r(&seed) % (choice & 1024 ? SLOTS : 20)];
      const long size = rand_r(&seed) % 3 ? rand_r(&seed) % 500 + 1 : 0;
      count_in_model(slot->step, -slot->size);
      count_in_model(step, size);
      if (!size || choice & 2048)
        free(slot->block), slot->block = NULL;
      *slot = (__typeof__(*slot)){size ? realloc(slot->block, (size_t)size) : NULL, size, step};
    } else if (model[name].begun) {
      end_with_inner(name);
    } else {
      model[name].token =
          name < NAMES / 2 ? memprof_scope_begin(text) : memprof_thread_scope_begin(text);
      model[name].begun = step;
      model[name].live = 0;
    }
  }
  memprof_pause(); // printf allocates.
  for (int name = 0; name < NAMES; name++)
    printf("%c %ld\n", 'a' + name, model[name].peak);
}

static int is_done;

static void on_signal(int number) {
  memprof_scope_end(number == SIGUSR1 ? memprof_scope_begin("handler")
                                      : memprof_thread_scope_begin("handler"));
}

static void *churn(void *unused) {
  while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) {
    const memprof_scope shared = memprof_scope_begin("shared"),
                        own = memprof_thread_scope_begin("own");
    BLIP(100);
    memprof_scope_end(own);
    memprof_scope_end(shared);
  }
  return unused;
}

static void storm(void) {
  pthread_t threads[2];
  signal(SIGUSR1, on_signal);
  signal(SIGUSR2, on_signal);
  for (int index = 0; index < 2; index++)
    EXPECT(!pthread_create(&threads[index], NULL, churn, NULL));
  for (int round = 0; round < 2000; round++) {
    pthread_kill(threads[round % 2], round & 2 ? SIGUSR1 : SIGUSR2);
    if (round % 200)
      continue;
    if (!fork()) {
      memprof_scope_begin("child");
      BLIP(333);
      _exit(0);
    }
    int status;
    EXPECT(wait(&status) > 0 && !status);
  }
  __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
  for (int index = 0; index < 2; index++)
    pthread_join(threads[index], NULL);
}

static void exceed_limit(void) {
  for (int number = 0; number < NODE_LIMIT + 10; number++) {
    char name[16];
    snprintf(name, sizeof name, "%x", number);
    const memprof_scope scope = memprof_scope_begin(name);
    if (number >= NODE_LIMIT - 5)
      BLIP(1);
    memprof_scope_end(scope);
  }
}

int main(int count, char **arguments) {
  if (IS("random"))
    act_at_random((unsigned)atoi(arguments[2]));
  if (IS("storm"))
    storm();
  if (IS("many"))
    exceed_limit();
  return 0;
}
