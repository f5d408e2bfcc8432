// The runtime takes little of the program's stack, on whichever path it is entered.
//
// RUN: %cc -O1 -w %s -Wl,-z,now -o program && clang-%{llvm} -O1 -w %{system} %s -Wl,-z,now -o plain
// RUN: for how in allocate release fork exec exit dump signal; do plain=$(./plain $how) && \
// RUN:   collected=$(memprof run -q -o collected-$how -- ./program $how) && \
// RUN:   alone=$(MEMPROF_OPTIONS=log_path=alone-$how/p:detect_leaks=1 %run ./program $how) && \
// RUN:   most=$(test $how = signal && echo 1024 || echo 4096) && \
// RUN:   test $((collected - plain)) -le $most && test $((alone - plain)) -le $most || exit 1; done
// RUN: for folder in {collected,alone}-{exit,signal}; do %sites count $folder/* | grep "<2101> count=1;" || exit 1; done
//
// The program inherits a small limit, and the tool is not bound by it. The kernel puts up to 8 KiB
// of padding and the environment on that stack too.
// RUN: (ulimit -s 32; env -i $(which memprof) run -o small -- ./program limit > limit 2> summary)
// RUN: grep -x 32768 limit && %sites count small/* | grep "<2101> count=1;"
//
// Reading the debug information of C++ takes the tool more than that.
// RUN: printf '#include <map>\n#include <string>\nint main() { std::map<std::string, int>()["a"]; }' > map.cc
// RUN: g++ -g map.cc -o map && (ulimit -s 32; env -i $(which memprof) run -o named -- ./map 2> summary)
// RUN: (ulimit -s 24; env -i $(which memprof) report named --full) > report && grep main report

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { STACK_SIZE = 256 << 10, PAINT = 0xa5 };

// It is shared, so that it outlasts the process that runs on it. A child of that gets a copy.
static unsigned char *stack;
static const char *how;

static long depth_used(void) {
  long unused = 0;
  while (stack[unused] == PAINT)
    unused++;
  return STACK_SIZE - unused;
}

NOINLINE static void allocate(int depth) {
  if (depth)
    allocate(depth - 1), (void)KEEP(0);
  else
    BLIP(2101);
}

static void leave(int number) { _exit(0); }

static void *work(void *unused) {
  allocate(3);
  if (!strcmp(how, "release"))
    for (size_t size = 1 << 20; size <= 32 << 20; size *= 2)
      free(KEEP(memset(malloc(size), 1, size)));
  if (!strcmp(how, "fork")) {
    if (!fork())
      dprintf(1, "%ld\n", depth_used()), _exit(0);
    int status;
    EXPECT(wait(&status) > 0 && !status);
  }
  if (!strcmp(how, "exec"))
    execl("/bin/true", "true", NULL);
  if (!strcmp(how, "exit"))
    exit(0);
  if (!strcmp(how, "dump") && __memprof_profile_dump)
    __memprof_profile_dump();
  return unused;
}

static void run_on_stack(void) {
  if (!strcmp(how, "signal")) {
    allocate(0);
    EXPECT(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_SIZE}, NULL));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
  }
  pthread_attr_t kind;
  pthread_t thread;
  EXPECT(!pthread_attr_init(&kind) && !pthread_attr_setstack(&kind, stack, STACK_SIZE));
  EXPECT(!pthread_create(&thread, &kind, work, NULL) && !pthread_join(thread, NULL));
}

int main(int count, char **arguments) {
  struct rlimit limit;
  how = arguments[1];
  if (IS("limit") && !getrlimit(RLIMIT_STACK, &limit))
    return allocate(0), printf("%ld\n", (long)limit.rlim_cur), 0;
  stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
               MAP_ANONYMOUS | (IS("fork") ? MAP_PRIVATE : MAP_SHARED), -1, 0);
  memset(stack, PAINT, STACK_SIZE);
  if (!fork())
    run_on_stack(), _exit(0);
  int status;
  EXPECT(wait(&status) > 0 && !status);
  if (!IS("fork"))
    printf("%ld\n", depth_used());
}
