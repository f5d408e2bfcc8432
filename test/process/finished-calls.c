// Threads that are released during a slow flush at exit finish the transfers that the stop has cut.
// A thread whose transfer cannot be finished never returns from that call.
//
// RUN: %cc -O2 -g -w %s -o program
// RUN: timeout 60 memprof run -q -o out -- ./program | grep -x finished

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { RECVMSG, RECVFROM, PWRITEV2, WITH_CONTROL, CALLS };
enum { TOTAL = 1 << 20, FIRST_PART = 10 };

static char pattern[TOTAL], received[CALLS][TOTAL];
static int ends[CALLS][2];
static pthread_t threads[CALLS];
void *volatile kept;

static void *transfer(void *argument) {
  const long call = (long)argument;
  char *bytes = call == PWRITEV2 ? pattern : received[call], spare[128];
  struct iovec pieces[] = {{bytes, 3}, {bytes + 3, 20}, {bytes + 23, TOTAL - 23}};
  struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 3};
  if (call == WITH_CONTROL)
    message.msg_control = spare, message.msg_controllen = sizeof spare;
  const long done = call == PWRITEV2   ? pwritev2(ends[call][0], pieces, 3, -1, 0)
                    : call == RECVFROM ? recvfrom(ends[call][0], bytes, TOTAL, MSG_WAITALL,
                                                  (void *)spare, &(socklen_t){sizeof spare})
                                       : recvmsg(ends[call][0], &message, MSG_WAITALL);
  if (done != TOTAL)
    _exit(9);
  return NULL;
}

static ssize_t serve_the_rest(void *cookie, const char *bytes, size_t size) {
  for (int call = RECVMSG; call <= RECVFROM; call++)
    EXPECT(write(ends[call][1], pattern + FIRST_PART, TOTAL - FIRST_PART) == TOTAL - FIRST_PART);
  EXPECT(recv(ends[PWRITEV2][1], received[PWRITEV2], TOTAL, MSG_WAITALL) == TOTAL);
  for (int call = 0; call < WITH_CONTROL; call++)
    EXPECT(!pthread_join(threads[call], NULL) && !memcmp(received[call], pattern, TOTAL));
  usleep(50000);
  return write(STDOUT_FILENO, bytes, size);
}

int main(void) {
  kept = malloc(1);
  for (int index = 0; index < TOTAL; index++)
    pattern[index] = index % 251;
  for (long call = 0; call < CALLS; call++) {
    EXPECT(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends[call]));
    EXPECT(call == PWRITEV2 || write(ends[call][1], pattern, FIRST_PART) == FIRST_PART);
    EXPECT(!pthread_create(&threads[call], NULL, transfer, (void *)call));
  }
  usleep(100000);
  fputs("finished\n", fopencookie(NULL, "w", (cookie_io_functions_t){.write = serve_the_rest}));
}
