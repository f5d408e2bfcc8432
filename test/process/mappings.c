// Each site gets the resident size of its mappings at the highest RSS, to within 1 MiB.
//
// RUN: %cc -O1 -w %s -o program && options=
// RUN: collected() { rm -rf out && memprof run -q -o out -- ./program "$@"; }
// RUN: alone() { rm -rf out && MEMPROF_OPTIONS=log_path=out/p:$options %run ./program "$@"; }
// RUN: ask() { memprof report "${@:2}" --json --top 0 | %json "$1"; }
// RUN: sites() { ask 'sorted((s["function"], mib(s["mapped"])) for s in rankings["mapped"])' "$@" | tr -d "(',"; }
//
// RUN: for how in collected alone; do $how all && sites out | FileCheck %s || exit 1; done
// RUN: memprof merge out -o merged && sites merged | FileCheck %s
// RUN: options=sample_interval=1000000 alone all && sites out | FileCheck %s
// CHECK: [advised 4) by_number 3) data_segment 5) huge 8) in_memory_file 9) moved 14) named 6)
// CHECK-SAME: overlaid 7) overlay 2) punched 10) read_only 2) reserved 11) shared 12) system_v 13)]
// RUN: ask 'mib(run["resident"]["mappings"]), mib(totals["mapped"]), mib(run["resident"]["other"])' out \
// RUN:   | grep -Fx "(106, 106, 0)"
// RUN: ask '[(n["name"], mib(n["bytes"])) for n in run["resident"]["named_mappings"]]' merged \
// RUN:   | grep -Fx "[('memfd:frames\\\\x1b', 9), ('cache', 6)]"
// RUN: memprof report merged --by mapped | grep "6.00 MiB .* named at .*(named cache)"
// RUN: ask '[(n["name"][-5:], mib(n["bytes"])) for n in run["resident"]["largest_files"]][0]' out | grep -Fx "('/data', 15)"
// RUN: %python -c "import raw_profile, sys; assert len(raw_profile.read(sys.argv[1])[0].blocks) == 1" merged
//
// The peak is found though it is brief, whichever call ends it, and after many small ones.
// RUN: for call in munmap madvise mremap fixed sbrk shmdt; do for how in collected alone; do \
// RUN:   $how brief $call && sites out | grep -E "^\[brief 40\)( later 0\))?\]" || exit 1; done; done
// RUN: collected many && sites out | grep -Fx "[many 39)]"
//
// A child has what it inherited and touched, under the parent's stacks.
// RUN: for how in collected alone; do $how fork && set -- $(ls -v out/*) && sites $2 | FileCheck %s --check-prefix=CHILD && \
// RUN:   sites $1 | grep -Fx "[inherited 8) shared 12) withheld 16)]" || exit 1; done
// CHILD: [in_child 4) inherited 8) shared 6)]
// RUN: memprof report --full out | tr '\n' ' ' | tr -s ' ' | grep "shared pages count once for each process"
//
// Threads map at the same addresses, fork, and are interrupted by handlers that map.
// RUN: collected crowd && sites $(ls -S out/* | head -1) | grep -E "^\[.*kept 32\).*\]"
// RUN: memprof report out --thread mapper --by mapped | grep kept

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1L << 20)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define MAP(at, size, flags, file)                                                                 \
  ((char *)KEEP(mmap(at, size, PROT_READ | PROT_WRITE, flags, file, 0)))
#define SITE(name, size, flags)                                                                    \
  NOINLINE static char *name(char *at) { return MAP(at, size, flags, -1); }
SITE(reserved, 1024 * MIB, PRIVATE)
SITE(punched, 16 * MIB, PRIVATE)
SITE(overlaid, 10 * MIB, PRIVATE)
SITE(overlay, 3 * MIB, PRIVATE | MAP_FIXED)
SITE(moved, 4 * MIB, PRIVATE)
SITE(advised, 6 * MIB, PRIVATE)
SITE(read_only, 30 * MIB, PRIVATE)
SITE(huge, 12 * MIB, PRIVATE)
SITE(named, 6 * MIB, PRIVATE)
SITE(shared, 20 * MIB, MAP_SHARED | MAP_ANONYMOUS)
SITE(inherited, 8 * MIB, PRIVATE)
SITE(withheld, 16 * MIB, PRIVATE)
SITE(in_child, 4 * MIB, PRIVATE | MAP_POPULATE)
SITE(later, 40 * MIB, PRIVATE | MAP_FIXED)
SITE(many, 4096, PRIVATE)
SITE(kept, 8 * MIB, PRIVATE)

static char *fill(char *start, long size) {
  for (long offset = 0; offset < size; offset += 4096)
    ((volatile char *)start)[offset] = 1;
  return start;
}

NOINLINE static char *by_number(void) {
  return (char *)KEEP(syscall(SYS_mmap, 0, 3 * MIB, PROT_READ | PROT_WRITE, PRIVATE, -1, 0));
}

NOINLINE static char *data_segment(void) { return KEEP(sbrk(7 * MIB)); }

NOINLINE static char *in_memory_file(int file, long size) {
  EXPECT(!ftruncate(file, size));
  return MAP(NULL, size, MAP_SHARED, file);
}

NOINLINE static char *system_v(void) {
  const int segment = shmget(IPC_PRIVATE, 20 * MIB, 0600);
  char *start = KEEP(shmat(segment, NULL, 0));
  EXPECT(!shmctl(segment, IPC_RMID, NULL));
  return start;
}

static void plant_all(void) {
  fill(reserved(NULL) + 500 * MIB, 11 * MIB);
  munmap(fill(punched(NULL), 16 * MIB) + 4 * MIB, 6 * MIB);
  fill(overlay(fill(overlaid(NULL), 10 * MIB) + 2 * MIB), 2 * MIB);
  fill(mremap(fill(moved(NULL), 4 * MIB), 4 * MIB, 20 * MIB, MREMAP_MAYMOVE), 14 * MIB);
  madvise(fill(advised(NULL), 6 * MIB), 2 * MIB, MADV_DONTNEED);
  volatile char *zeros = fill(read_only(NULL), 2 * MIB);
  for (long offset = 0; offset < 30 * MIB; offset += 4096)
    (void)zeros[offset];
  char *aligned = (char *)((long)(huge(NULL) + 2 * MIB) & -2 * MIB);
  madvise(aligned, 8 * MIB, MADV_HUGEPAGE);
  fill(aligned, 8 * MIB);
  prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, fill(named(NULL), 6 * MIB), 6 * MIB, "cache");
  fill(by_number(), 3 * MIB);
  fill(data_segment(), 7 * MIB);
  sbrk(-2 * MIB);
  fill(in_memory_file(memfd_create("frames\33", 0), 9 * MIB), 9 * MIB);
  fill(in_memory_file(open("data", O_RDWR | O_CREAT, 0666), 15 * MIB), 15 * MIB);
  fill(system_v(), 13 * MIB);
  EXPECT(munmap(fill(shared(NULL), 12 * MIB), 1L << 56));
}

NOINLINE static void brief(const char *call) {
  const int segment = strcmp(call, "shmdt") ? -1 : shmget(IPC_PRIVATE, 40 * MIB, 0600);
  char *start = !strcmp(call, "sbrk") ? sbrk(40 * MIB)
                : segment >= 0        ? shmat(segment, NULL, 0)
                                      : MAP(NULL, 40 * MIB, PRIVATE, -1);
  shmctl(segment, IPC_RMID, NULL);
  fill(start, 40 * MIB);
  EXPECT(!strcmp(call, "munmap")    ? !munmap(start, 40 * MIB)
         : !strcmp(call, "madvise") ? !madvise(start, 40 * MIB, MADV_DONTNEED)
         : !strcmp(call, "mremap")  ? mremap(start, 40 * MIB, 4096, 0) == start
         : !strcmp(call, "fixed")   ? later(start) == start
         : !strcmp(call, "sbrk")    ? sbrk(-40 * MIB) != (void *)-1
                                    : !shmdt(start));
}

static void fork_and_touch(void) {
  char *both = fill(shared(NULL), 12 * MIB);
  fill(inherited(NULL), 8 * MIB);
  char *hole = fill(withheld(NULL), 16 * MIB);
  madvise(hole, 16 * MIB, MADV_DONTFORK);
  if (!fork()) {
    fill(both, 6 * MIB);
    in_child(NULL);
    const long number = // Unseen, where the withheld one was.
        bare_call(SYS_mmap, (long)(hole + 6 * MIB), 2 * MIB, 3, PRIVATE | MAP_FIXED_NOREPLACE, -1);
    fill(hole + 6 * MIB, number < 0 ? 0 : 2 * MIB);
    _exit(0);
  }
  wait(NULL);
}

static void blip(int signal) { munmap(many(NULL), 4096); }

static void *map_and_fork(void *unused) {
  pthread_setname_np(pthread_self(), "mapper");
  fill(kept(NULL), 8 * MIB);
  for (int round = 0; round < 20000; round++) {
    blip(0);
    const int child = round % 400 ? -1 : fork();
    if (!child)
      blip(0), _exit(0);
    while (child > 0 && waitpid(child, NULL, 0) < 0) {
    }
  }
  return unused;
}

int main(int count, char **arguments) {
  static char *pages[10000];
  pthread_t threads[4];
  BLIP(77);
  if (IS("all"))
    plant_all();
  for (int round = 0; IS("brief") && round < 3000; round++)
    munmap(punched(NULL), 16 * MIB);
  if (IS("brief"))
    brief(arguments[2]);
  for (int index = 0; IS("many") && index < 20000; index++)
    index < 10000 ? (void)(pages[index] = fill(many(NULL), 1))
                  : (void)munmap(pages[index - 10000], 4096);
  if (IS("fork"))
    fork_and_touch();
  if (!IS("crowd"))
    return 0;
  signal(SIGALRM, blip);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
  for (int index = 0; index < 8; index++)
    index < 4 ? pthread_create(&threads[index], NULL, map_and_fork, NULL)
              : pthread_join(threads[index - 4], NULL);
  return 0;
}
