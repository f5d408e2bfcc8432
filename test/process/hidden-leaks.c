// Memory that no running code can use hides no leak, and leaving it out invents none.
//
// RUN: cc -O1 -w -shared -fPIC -DPLUGIN %s -o plugin.so && %cc -O1 -w -fno-builtin %s -o program
// RUN: loses() { rm -rf out && memprof run -q -o out -- ./program "${@:2}" && \
// RUN:   memprof report out --json | %json 'totals["lost"]' | tee /dev/stderr | grep -x $1; }
//
// The stack of a thread that has ended, whoever supplied it.
// RUN: for stack in usual unguarded mapped allocated; do loses 10000 stack $stack || exit 1; done
// The program may use its memory again, although the thread's descriptor is still in it.
// RUN: loses 10000 stack reused
// A program that has painted the stack, to measure its use, still finds the paint.
// RUN: loses 10000 stack painted
//
// A plugin's thread-local variables are roots only while their thread lives.
// RUN: loses 3885 plugin
//
// A second thread with the main thread's thread pointer, as io_uring makes.
// RUN: loses 10000 ring
//
// glibc copies uninitialised stack into the signal actions that it returns or saves.
// RUN: loses 16000 actions

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifdef PLUGIN
static __thread void *volatile cache[600];
void keep_in_thread(size_t size) { cache[300] = calloc(1, size); }
#else
enum { STACK_SIZE = 1 << 20 };
static void (*keep_in_thread)(size_t);
static pthread_barrier_t ready;
void *volatile *volatile stack;
struct sigaction saved[8];

NOINLINE static void drop(int blocks) {
  void *volatile parts[blocks];
  for (int index = 0; index < blocks; index++)
    parts[index] = calloc(1, 500);
}

NOINLINE static void *drop_deep(void *unused) {
  KEEP(alloca(60000));
  drop(20);
  return KEEP(unused);
}

NOINLINE static void wipe_stack(void) { memset(KEEP(alloca(32768)), 0, 32768); }

static void end_thread_on(const char *kind) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (!strcmp(kind, "unguarded"))
    pthread_attr_setguardsize(&attributes, 0);
  else if (!strcmp(kind, "allocated"))
    stack = aligned_alloc(PAGE, STACK_SIZE);
  else if (strcmp(kind, "usual"))
    stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK,
                 -1, 0);
  void *const paint = !strcmp(kind, "painted") ? (void *)0xdeadbeefdeadbeef : NULL;
  for (size_t index = 0; paint && index < STACK_SIZE / sizeof paint; index++)
    stack[index] = paint;
  if (stack)
    EXPECT(!pthread_attr_setstack(&attributes, (void *)stack, STACK_SIZE));
  EXPECT(!pthread_create(&thread, &attributes, drop_deep, NULL) && !pthread_join(thread, NULL));
  // Older glibcs discard the pages of any thread's stack themselves.
  EXPECT(!paint || stack[1000] == paint || !__GLIBC_PREREQ(2, 32));
  for (int index = 0; !strcmp(kind, "reused") && index < 100; index++)
    stack[index * 1000] = malloc(7);
}

static void *stay(void *unused) {
  keep_in_thread(1000);
  pthread_barrier_wait(&ready);
  for (;;)
    pause();
}

static void *leave(void *unused) { return keep_in_thread(777), unused; }

static void use_plugin(void) {
  pthread_t threads[5];
  keep_in_thread = dlsym(dlopen("./plugin.so", RTLD_NOW), "keep_in_thread");
  pthread_barrier_init(&ready, NULL, 2);
  EXPECT(!pthread_create(threads, NULL, stay, NULL));
  pthread_barrier_wait(&ready);
  keep_in_thread(1000);
  for (int index = 0; index < 5; index++)
    EXPECT(!pthread_create(threads + index, NULL, leave, NULL));
  for (int index = 0; index < 5; index++)
    pthread_join(threads[index], NULL);
}

static int sleep_forever(void *unused) {
  for (;;)
    syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

// Where io_uring is forbidden, a raw thread without a thread pointer of its own is much the same.
static void share_thread_pointer(void) {
  static char own_stack[65536] __attribute__((aligned(16)));
  unsigned parameters[30] = {[2] = 1 << 1}; // IORING_SETUP_SQPOLL.
  syscall(SYS_io_uring_setup, 8, parameters);
  EXPECT(clone(sleep_forever, own_stack + sizeof own_stack,
               CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, NULL) > 0);
}

// Fills the stack that the next call will use with pointers to a block that is then lost.
NOINLINE static void litter_stack(void) {
  void *volatile words[240], *block = malloc(1000);
  for (int index = 0; index < 240; index++)
    words[index] = block;
}

int main(int count, char **arguments) {
  if (IS("stack"))
    end_thread_on(arguments[2]);
  if (IS("plugin"))
    use_plugin();
  if (IS("ring"))
    share_thread_pointer(), drop_deep(NULL);
  for (int index = 0; IS("actions") && index < 8; index++) {
    litter_stack(), EXPECT(!sigaction(SIGUSR2, NULL, saved + index));
    litter_stack(), EXPECT(!system("exit 0"));
  }
  wipe_stack();
}
#endif
