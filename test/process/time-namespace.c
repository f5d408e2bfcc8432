// Time goes on evenly when the process enters a time namespace, whose clock is elsewhere.
//
// RUN: %cc -w %s -o program
// RUN: for offset in 100000 -1; do for how in setns syscall; do rm -f memprof.profraw.* && \
// RUN:   unshare --user --map-root-user %run ./program $how $offset && %python -c "import raw_profile, sys; \
// RUN:   (p,) = raw_profile.read(sys.argv[1]); b = {block.min_size: block for block in p.blocks.values()}; \
// RUN:   assert 60 <= b[1351].lifetime <= p.run.duration < 50000 and b[1353].lifetime >= 20" memprof.profraw.* || exit 1; done; done

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
  void *across = KEEP(malloc(1351));
  usleep(30000);
  EXPECT(!unshare(CLONE_NEWTIME));
  EXPECT(dprintf(open("/proc/self/timens_offsets", O_WRONLY), "monotonic %s 0", arguments[2]) > 0);
  int entered = open("/proc/self/ns/time_for_children", O_RDONLY);
  EXPECT(!(IS("setns") ? setns(entered, CLONE_NEWTIME) : syscall(SYS_setns, entered, 0)));
  for (int call = 0; call < 10000; call++) // After a burst, only the tick brings a new reading.
    BLIP(1);
  void *after = KEEP(malloc(1353));
  usleep(35000);
  free(after), free(across);
  return 0;
}
