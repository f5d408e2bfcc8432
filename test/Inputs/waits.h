// System calls that a stop of their thread would end early. Nothing else ends them for a minute.
#pragma once

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

static char waits_buffer[1 << 20];

// With one byte of the five that it waits for.
static int open_slow_terminal(void) {
  const int outer = posix_openpt(O_RDWR | O_NOCTTY);
  unlockpt(outer);
  const int inner = open(ptsname(outer), O_RDWR | O_NOCTTY);
  struct termios settings;
  tcgetattr(inner, &settings);
  cfmakeraw(&settings);
  settings.c_cc[VMIN] = 5;
  tcsetattr(inner, TCSANOW, &settings);
  return write(outer, "x", 1) == 1 ? inner : -1;
}

// With one event of the two that it waits for.
static long wait_for_two_events(int ready) {
  aio_context_t context = 0;
  struct io_event events[2];
  struct iocb request = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = ready, .aio_buf = POLLIN};
  if (syscall(SYS_io_setup, 2, &context) ||
      syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) != 1)
    return -1;
  return syscall(SYS_io_getevents, context, 2, 2, events, NULL);
}

// Ends the process with status 9 if the call returns.
static void *wait_in_call(void *name) {
  int sockets[2], pipes[2];
  char peer[128];
  struct iovec all = {waits_buffer, sizeof waits_buffer};
  struct mmsghdr messages[2] = {{{.msg_iov = &all, .msg_iovlen = 1}, 0},
                                {{.msg_iov = &all, .msg_iovlen = 1}, 0}};
  if (pipe(pipes) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ||
      (strcmp(name, "splice") && write(sockets[1], waits_buffer, 10) != 10))
    abort();
  setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60, 0}, sizeof(struct timeval));
  long result = -2;
  if (!strcmp(name, "splice"))
    result = splice(sockets[0], NULL, pipes[1], NULL, 10, 0);
  if (!strcmp(name, "pwritev2"))
    result = pwritev2(pipes[1], &all, 1, -1, 0);
  if (!strcmp(name, "recvfrom"))
    result = recvfrom(sockets[0], waits_buffer, 20, MSG_WAITALL, (struct sockaddr *)peer,
                      &(socklen_t){sizeof peer});
  if (!strcmp(name, "recvmsg"))
    result = recvmsg(sockets[0], &messages->msg_hdr, MSG_WAITALL);
  if (!strcmp(name, "recvmmsg"))
    result = recvmmsg(sockets[0], messages, 2, 0, NULL);
  if (!strcmp(name, "least"))
    result = setsockopt(sockets[0], SOL_SOCKET, SO_RCVLOWAT, &(int){20}, sizeof(int))
                 ?: read(sockets[0], waits_buffer, 20);
  if (!strcmp(name, "terminal"))
    result = read(open_slow_terminal(), waits_buffer, 5);
  if (!strcmp(name, "events"))
    result = wait_for_two_events(sockets[0]);
  write(STDERR_FILENO, peer,
        snprintf(peer, sizeof peer, "%s returned %ld\n", (char *)name, result));
  syscall(SYS_exit_group, 9);
  return NULL;
}

static char *const all_waits[] = {"splice",   "pwritev2", "recvfrom", "recvmsg",
                                  "recvmmsg", "least",    "terminal", "events"};
