// Threads allocate, reallocate and free each other's blocks while the process forks, loads and
// unloads plugins, and dumps from signals. The program prints the totals that its profiles must
// have. tools/dev/stress runs many more seeds.
//
// RUN: clang-%{llvm} -fPIC -shared -DSIZE=7 %inputs/plugin.c -o a.so
// RUN: clang-%{llvm} -fPIC -shared -DSIZE=7 -O1 %inputs/plugin.c -o b.so
// RUN: %cc -O1 %s -o program
// RUN: for seed in $(seq %{seeds}); do rm -f memprof.profraw.* && \
// RUN:   MEMPROF_OPTIONS=dump_signal=USR2 timeout 60 %run ./program $seed > expected && \
// RUN:   %python %S/Inputs/stress_totals.py memprof.profraw.* | diff - expected || exit 1; done

#include "../Inputs/expect.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, WAVES = 3, STEPS = 4000, SLOTS = 512, CHILD_BLOCKS = 50 };

static size_t *_Atomic slots[SLOTS];
static atomic_long blocks, bytes, running;

// Sizes are 7 modulo 16, which tells them from libc's own. A block holds its size at both ends.
NOINLINE static size_t *renew(size_t *old, unsigned *seed, int depth) {
  if (depth)
    return rand_r(seed) % 2 ? KEEP(renew(old, seed, depth - 1))
                            : KEEP(renew(old, seed, 0)) + KEEP(0);
  size_t size = (size_t)(1 + rand_r(seed) % (rand_r(seed) % 50 ? 40 : 20000)) * 16 + 7;
  EXPECT(!old || old[*old / 8 - 1] == *old);
  if (rand_r(seed) % 3)
    free(old), old = NULL;
  size_t first = old ? *old : 0;
  size_t *block = old                ? realloc(old, size)
                  : rand_r(seed) % 2 ? calloc(size, 1)
                                     : memset(KEEP(malloc(size)), 0, 8);
  EXPECT(*block == first);
  block[0] = block[size / 8 - 1] = size;
  blocks++, bytes += (long)size;
  return block;
}

static void step(unsigned *seed) {
  size_t *old = atomic_exchange(&slots[rand_r(seed) % SLOTS], NULL);
  free(atomic_exchange(&slots[rand_r(seed) % SLOTS], renew(old, seed, 6)));
}

static void *work(void *first_seed) {
  unsigned seed = (unsigned)(size_t)first_seed;
  for (int done = 0; done < STEPS; done++)
    step(&seed);
  running--;
  return NULL;
}

static void disturb(unsigned *seed, pthread_t victim) {
  int choice = rand_r(seed) % 3, status;
  if (choice == 0) {
    pthread_kill(victim, SIGUSR2);
  } else if (choice == 1) {
    void *plugin = dlopen(rand_r(seed) % 2 ? "./a.so" : "./b.so", RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "plugin"))();
    dlclose(plugin);
    blocks++, bytes += 7;
  } else if (fork()) {
    EXPECT(wait(&status) > 0 && !status);
    blocks += CHILD_BLOCKS, bytes += CHILD_BLOCKS * 90007L;
  } else {
    for (int index = 0; index < CHILD_BLOCKS; index++)
      free(slots[index]), BLIP(90007);
    _exit(0);
  }
}

int main(int count, char **arguments) {
  unsigned seed = (unsigned)atoi(arguments[count - 1]);
  for (int wave = 0; wave < WAVES; wave++) {
    pthread_t threads[THREADS];
    running = THREADS;
    for (int index = 0; index < THREADS; index++)
      EXPECT(!pthread_create(&threads[index], NULL, work, (void *)(size_t)rand_r(&seed)));
    for (int done = 0; done < 6 || (running && done < 30); done++)
      disturb(&seed, threads[rand_r(&seed) % THREADS]), usleep(200);
    for (int index = 0; index < THREADS; index++)
      pthread_join(threads[index], NULL);
  }
  long live = 0;
  for (int index = 0; index < SLOTS; index++)
    live += slots[index] ? (long)*slots[index] : 0;
  printf("%ld %ld %ld\n", blocks, bytes, live);
  return 0;
}
