// measure RESULT REPEATS COMMAND...
//
// Writes to RESULT the CPU seconds of one run, helper processes included, and its peak resident
// KiB. A child inherits its parent's peak RSS, so the parent must be a small program like this.
// With MEASURE_CAP set, each process is limited to 4 GiB and to that many seconds.

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double seconds(struct timeval time) {
  return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int count, char **arguments) {
  const char *limit = getenv("MEASURE_CAP");
  const rlim_t cap = limit ? strtoul(limit, NULL, 10) : 0;
  if (count < 4 || prctl(PR_SET_CHILD_SUBREAPER, 1))
    return 2;
  long repeats = strtol(arguments[2], NULL, 10);
  for (long run = 0; run < repeats; run++) {
    pid_t child = fork();
    if (!child) {
      const char *preload = getenv("MEASURE_PRELOAD");
      if (preload)
        setenv("LD_PRELOAD", preload, 1);
      if (cap) {
        setrlimit(RLIMIT_AS, &(struct rlimit){4ul << 30, 4ul << 30});
        setrlimit(RLIMIT_CPU, &(struct rlimit){cap, cap});
      }
      execvp(arguments[3], arguments + 3);
      _exit(127);
    }
    int status = 0;
    for (pid_t ended; (ended = wait(&status)) > 0;)
      if (status && (ended == child || cap))
        return 1;
  }
  struct rusage usage;
  FILE *result = fopen(arguments[1], "w");
  if (!result || getrusage(RUSAGE_CHILDREN, &usage))
    return 2;
  fprintf(result, "%f %ld\n", (seconds(usage.ru_utime) + seconds(usage.ru_stime)) / (double)repeats,
          usage.ru_maxrss);
  return fclose(result) != 0;
}
