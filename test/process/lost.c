// What is lost is found exactly, whatever the process looks like, and looking harms nothing. Each
// case loses 77 bytes, and keeps its other blocks in one awkward place.
//
// Lazy binding would leave old registers on the stack.
// RUN: %cc -O2 -g -Wl,-z,now %s -o program && %cc -O2 -g %inputs/losses.c -o losses
// RUN: figures() { memprof report $1 --json | %json \
// RUN:   '[totals[name] for name in "lost lost_blocks dropped dropped_blocks".split()]'; }
// RUN: memprof run -q -o planted -- ./losses && figures planted | grep -Fx "[8697, 31, 7927, 11]"
// RUN: MEMPROF_OPTIONS=log_path=alone/p:detect_leaks=1 %run ./losses && figures alone | grep -F "[8697, 31,"
//
// RUN: for case in unreadable untouched waiting resizing signal fiber alternate no-main forked exec \
// RUN:   user descriptors annotated slack result lookalike transfer full jailed; do \
// RUN:   MEMPROF_OPTIONS=dump_signal=USR2 %root memprof run -q -o $case -- ./program $case && \
// RUN:   figures $case | grep -Fx "[77, 1, 77, 1]" || exit 1; done
//
// RUN: %status 143 memprof run -q --retainers -o terminated -- ./program terminated && figures terminated | grep -F "[77,"
// RUN: clang-%{llvm} -shared -fPIC %inputs/excusing.c -o excusing.so && memprof run -q -o plugin -- ./program plugin && figures plugin | grep -F "[77,"
//
// Where it cannot be found it is absent, a note says why, the rest is there, and no gate passes.
// RUN: absent() { memprof report $1 --json | %json 'totals["lost"], totals["reachable"], totals["leaked"] >= 77' notes > text && \
// RUN:   grep -Fx "(None, None, True)" text && grep "no 'lost' figure: .*$2" text && \
// RUN:   %status 2 memprof check $1 --lost 1G --allow-incomplete; }
// RUN: %status 137 memprof run -q -o killed -- ./program killed && absent killed "was killed"
// RUN: %status 137 memprof run -q -o later -- ./program killed-after-dump && absent later "was killed"
// RUN: MEMPROF_OPTIONS=detect_leaks=1:log_path=no-room/p %run ./program full && absent no-room "no memory left"
// RUN: memprof run -q -o filtered -- ./program raw-filter && absent filtered sandbox
// RUN: memprof run -q -o traced -- ./program traced && absent traced "could not stop"
// RUN: MEMPROF_OPTIONS=detect_leaks=0 memprof run -q -o off -- ./program && %status 2 memprof check off --lost 1G 2>&1 | grep detect_leaks=1

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define WEAK __attribute__((weak))
WEAK void __lsan_disable(void), __lsan_enable(void), __lsan_ignore_object(const void *);
WEAK void __lsan_register_root_region(const void *, size_t), __lsan_do_leak_check(void);
WEAK void __lsan_unregister_root_region(const void *, size_t);

static void *volatile global;
static volatile int progress;

NOINLINE static void scrub(void) {
  char space[1 << 14];
  memset(KEEP(&space[0]), 0, sizeof space);
  CLEAR_SCRATCH_REGISTERS();
}

NOINLINE static void drop(size_t size) { (void)KEEP(!KEEP(calloc(1, size))); }
static void lose(void) { drop(77), scrub(); }
static void dump(void) { EXPECT(!__memprof_profile_dump()); }

static void *map(size_t size, int flags, int file) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
}

static pthread_t start(void *(*function)(void *), void *argument) {
  pthread_t thread;
  EXPECT(!pthread_create(&thread, NULL, function, argument));
  return thread;
}

static void *idle(void *unused) {
  for (progress = gettid();;)
    pause();
  return unused;
}

// Reads the profile that the last dump wrote.
static void expect_lost(const char *folder, const char *budget) {
  char command[200];
  snprintf(command, sizeof command,
           "env -u LD_PRELOAD memprof check %s/*.%d --allow-incomplete --lost %s", folder, getpid(),
           budget);
  EXPECT(!system(command));
}

NOINLINE static void unreadable(void) {
  enum { GUARD_INSTALL = 102 };
  char *block = memset(global = aligned_alloc(PAGE, 5 * PAGE), 0, 5 * PAGE);
  char *mapping = memset(map(3 * PAGE, MAP_PRIVATE, -1), 0, 3 * PAGE);
  *(void **)(block + 4 * PAGE) = malloc(2);
  *(void **)(mapping + 2 * PAGE) = malloc(4);
  mprotect(block + PAGE, PAGE, PROT_NONE);
  madvise(block + 3 * PAGE, PAGE, GUARD_INSTALL);
  madvise(mapping + PAGE, PAGE, GUARD_INSTALL);
  const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  pkey_mprotect(mapping, PAGE, PROT_READ | PROT_WRITE, key);
  const int file = open(".", O_TMPFILE | O_RDWR, 0600);
  EXPECT(!ftruncate(file, 3 * PAGE));
  *(void **)memset(map(3 * PAGE, MAP_SHARED, file), 1, 3 * PAGE) = malloc(6);
  EXPECT(!ftruncate(file, PAGE));
}

static size_t pages_in_memory(void *start, size_t size) {
  static unsigned char pages[1 << 16];
  size_t count = 0;
  EXPECT(!mincore((void *)((uintptr_t)start & -PAGE), size, pages));
  for (size_t page = 0; page < size / PAGE; page++)
    count += pages[page] & 1;
  return count;
}

NOINLINE static void untouched(void) {
  const size_t size = 256 << 20;
  void **places[] = {global = malloc(size), map(size, MAP_PRIVATE, -1), map(size, MAP_SHARED, -1)};
  map((size_t)1 << 40, MAP_PRIVATE | MAP_NORESERVE, -1);
  for (int index = 0; index < 3; index++)
    places[index][size / 16] = malloc(2);
  dump();
  for (int index = 0; index < 3; index++)
    EXPECT(pages_in_memory(places[index], size) < 1100);
}

static void *wait_for_event(void *unused) {
  struct epoll_event event;
  void *block = KEEP(malloc(2));
  EXPECT(epoll_wait(epoll_create(1), &event, 1, 700) == 0);
  free(block);
  return unused;
}

static void *wait_for_signal(void *unused) {
  sigset_t none;
  sigemptyset(&none);
  EXPECT(sigtimedwait(&none, NULL, &(struct timespec){0, 700000000}) < 0 && errno == EAGAIN);
  EXPECT(!usleep(1000));
  return unused;
}

static void waiting(void) {
  const pthread_t threads[] = {start(wait_for_event, NULL), start(wait_for_signal, NULL)};
  usleep(100000);
  dump();
  EXPECT(waitpid(-1, NULL, WNOHANG | __WALL) < 0);
  pthread_join(threads[0], NULL), pthread_join(threads[1], NULL);
  expect_lost("waiting", "0");
}

// The only pointer to one block is in another that keeps moving.
static void *resize(void *unused) {
  void **array = calloc(1, 1000);
  array[100] = malloc(2);
  scrub();
  for (size_t round = 0;; round++)
    array = KEEP(realloc(array, round % 2 ? 1000 : 100000 + round % 5 * 100000));
  return unused;
}

static void resizing(void) {
  for (int index = 0; index < 3; index++)
    start(resize, NULL);
  for (int round = 0; round < 8; round++)
    usleep(5000), dump(), expect_lost("resizing", "0");
}

// Old frames of the real stack do not count, though the handler is on another.
NOINLINE static void lose_deep_down(void) {
  void *volatile slots[2000] = {calloc(1, 77)};
  (void)slots;
}

NOINLINE static void dump_by_signal(void) {
  void *volatile kept = malloc(2);
  raise(SIGUSR2);
  expect_lost("signal", "77");
  EXPECT(system("env -u LD_PRELOAD memprof report signal --by lost > said && unset LD_PRELOAD && "
                "grep -q '77 B .*lose_deep_down' said") == 0);
  free(kept);
}

static void leave(void) { lose(), exit(0); }
static void leave_from_handler(int number) { (void)number, leave(); }

// The stack that is in use is an array in an outer frame, above this one.
NOINLINE static void wait_below(stack_t stack, int by_signal) {
  static ucontext_t own, fiber;
  void *volatile kept = malloc(2);
  scrub();
  if (by_signal) {
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = leave_from_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
  }
  getcontext(&fiber);
  fiber.uc_stack = stack;
  makecontext(&fiber, leave, 0);
  swapcontext(&own, &fiber);
  free(kept);
}

NOINLINE static void run_on_array(int by_signal) {
  char stack[1 << 17] = "";
  wait_below((stack_t){.ss_sp = KEEP(&stack[0]), .ss_size = sizeof stack}, by_signal);
}

static void *outlive_main(void *unused) { return usleep(50000), leave(), unused; }
static void *give_result(void *unused) { return (void)unused, malloc(2); }

// The child's block hangs on one of the parent's.
NOINLINE static void forked(void) {
  global = calloc(1, 8);
  if (!fork())
    *(void **)global = malloc(2), leave();
  wait(NULL);
  exit(0);
}

NOINLINE static void annotated(void) {
  EXPECT(__lsan_do_leak_check &&
         !dlsym(RTLD_DEFAULT, "__lsan_ignore_object") == !dlsym(RTLD_DEFAULT, "__memprof_init"));
  void **ignored = calloc(1, 100), **large = malloc(20 << 20), **region = calloc(1, 77);
  *ignored = malloc(2);
  __lsan_ignore_object(ignored + 5), __lsan_ignore_object(large + 5),
      __lsan_ignore_object(&ignored);
  __lsan_disable(), __lsan_disable(), __lsan_enable();
  drop(4);
  __lsan_enable();
  void *freed = malloc(77);
  __lsan_ignore_object(freed);
  free(freed);
  *region = malloc(6);
  __lsan_register_root_region(&ignored, 1);
  __lsan_unregister_root_region(&ignored, 1);
  __lsan_register_root_region(region, 8);
}

NOINLINE static void slack(void) {
  void **block = global = malloc(9);
  block[malloc_usable_size(block) / sizeof *block - 1] = malloc(2);
}

static void *hold_below_lookalike(void *unused) {
  void *volatile *kept = __builtin_alloca(200), *volatile *self =
                                                    (void *volatile *)((uintptr_t)(kept + 16) &
                                                                       -64);
  self[0] = self[1] = self[2] = (void *)self;
  kept[0] = malloc(2);
  return scrub(), idle(unused);
}

static int ends[2];
static void *write_much(void *unused) {
  static char bytes[1 << 20];
  EXPECT(write(ends[1], bytes, sizeof bytes) == sizeof bytes);
  return close(ends[1]), unused;
}

static void transfer(void) {
  static char bytes[1 << 16];
  size_t size = 0;
  EXPECT(!pipe(ends));
  const pthread_t thread = start(write_much, NULL);
  for (ssize_t got; (got = read(ends[0], bytes, sizeof bytes)) > 0; size += got)
    usleep(2000), dump();
  EXPECT(size == 1 << 20 && !pthread_join(thread, NULL));
}

static void install_filter_unseen(void) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  EXPECT(!bare_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&(struct sock_fprog){4, code}, 0,
                    0));
}

static void be_traced(void) {
  int ready[2];
  start(idle, NULL);
  while (!progress)
    usleep(1000);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  EXPECT(!pipe(ready));
  if (!fork()) {
    EXPECT(!ptrace(PTRACE_SEIZE, progress, 0, 0) && write(ready[1], "", 1) == 1);
    waitpid(progress, NULL, __WALL);
    _exit(0);
  }
  EXPECT(read(ready[0], ready, 1) == 1);
}

int main(int count, char **arguments) {
  if (IS("unreadable"))
    unreadable();
  if (IS("untouched"))
    untouched();
  if (IS("waiting"))
    waiting();
  if (IS("resizing"))
    resizing();
  if (IS("signal"))
    return lose_deep_down(), dump_by_signal(), scrub(), 0;
  if (IS("fiber") || IS("alternate"))
    run_on_array(IS("alternate"));
  if (IS("no-main"))
    start(outlive_main, NULL), pthread_exit(NULL);
  if (IS("forked"))
    forked();
  if (IS("user"))
    EXPECT((global = malloc(1 << 20)) && (((void **)global)[99999] = malloc(2)) && !setuid(65534));
  if (IS("descriptors"))
    EXPECT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}));
  if (IS("annotated"))
    return annotated(), scrub(), 0;
  if (IS("slack"))
    slack();
  if (IS("result"))
    start(give_result, NULL), usleep(50000);
  if (IS("lookalike"))
    start(hold_below_lookalike, NULL), usleep(50000);
  if (IS("plugin"))
    dlopen("./excusing.so", RTLD_NOW), scrub();
  if (IS("transfer"))
    transfer();
  if (IS("traced"))
    be_traced();
  lose();
  if (IS("exec"))
    execv("/bin/true", arguments);
  if (IS("killed-after-dump"))
    dump();
  if (IS("killed") || IS("killed-after-dump"))
    raise(SIGKILL);
  if (IS("terminated"))
    raise(SIGTERM);
  if (IS("full"))
    EXPECT(!setrlimit(RLIMIT_AS, &(struct rlimit){1, 1}));
  if (IS("jailed"))
    EXPECT(!chroot("."));
  if (IS("raw-filter"))
    install_filter_unseen();
  return 0;
}
