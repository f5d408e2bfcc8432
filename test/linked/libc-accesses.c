// Each use gets a block of its own size that holds 100 letters, put there uncounted. A range of n
// bytes is ceil(n / 8) accesses.
//
// RUN: %clang -O0 -fno-builtin -w %s -o program && ./program > expected
// RUN: %sites accesses memprof.profraw.* > actual && test $(wc -l < expected) -gt 60
// RUN: not grep -vxFf actual expected
// RUN: rm memprof.profraw.* && MEMPROF_OPTIONS=intercept_strlen=0:strict_memcmp=0 ./program
// RUN: %sites accesses memprof.profraw.* | FileCheck %s
// CHECK: <1001> accesses=0;
// CHECK: <1002> accesses=1;

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>
#include <wchar.h>

size_t strlcpy(char *, const char *, size_t), strlcat(char *, const char *, size_t);
void *memset_explicit(void *, int, size_t);
void *__memcpy_chk(void *, const void *, size_t, size_t);
char *__strcpy_chk(char *, const char *, size_t);
char *__stpcpy_chk(char *, const char *, size_t);
void *__memset_chk(void *, int, size_t, size_t);
ssize_t __read_chk(int, void *, size_t, size_t);
int __snprintf_chk(char *, size_t, int, size_t, const char *, ...);

static char letters[101], other[400], *rest;
static size_t size = 1000;
static volatile long result;

static char *filled(char *block) {
  void *to = block, *from = letters;
  size_t count = sizeof letters;
  COPY_UNCOUNTED(to, from, count);
  return block;
}

#define USE(accesses, call)                                                                        \
  do {                                                                                             \
    char *block = filled(malloc(++size));                                                          \
    struct iovec part = {block, 100};                                                              \
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};                                   \
    (void)message, result = (long)(call);                                                          \
    printf("<%zu> accesses=%d;\n", size, accesses);                                                \
  } while (0)

static int compare(const void *left, const void *right) { return (left > right) - (left < right); }

static void memory_and_strings(void) {
  USE(13, strlen(block));
  USE(13, memcmp(block, other, 100));
  USE(13, bcmp(block, other, 100));
  USE(13, memset(block, 0, 100));
  USE(25, __memset_chk(block + 61, 0, 200, 200));
  USE(13, (bzero(block, 100), 0));
  USE(13, memcpy(other, block, 100));
  USE(26, memmove(block + 1, block, 100));
  USE(13, mempcpy(block, letters, 100));
  USE(13, memset_explicit(block, 0, 100));
  USE(2, strlcpy(block, letters, 16));
  USE(26, strlcat(block, letters, 300));
  EXPECT(strlcpy(other, "abcdef", 4) == 6 && !strcmp(other, "abc"));
  EXPECT(strlcat(other, "xyz", 6) == 6 && !strcmp(other, "abcxy") && strlcat(other, "z", 2) == 3);
  memset(other, 0, sizeof other);
  USE(13, __memcpy_chk(block, letters, 100, 200));
  USE(1, memccpy(other, block, 'a', 100));
  USE(1, memchr(block, 'a', 100));
  USE(13, memchr(block, 'z', 100));
  USE(1, memrchr(block, 'a', 100));
  USE(13, memmem(block, 100, "z", 1));
  USE(2, strnlen(block, 16));
  USE(13, strcpy(block, letters));
  USE(13, stpcpy(other, block));
  USE(13, __strcpy_chk(block, letters, 200));
  USE(13, __stpcpy_chk(block, letters, 200));
  USE(25, strncpy(block, "x", 200));
  USE(14, strcat(block, "x"));
  USE(14, strncat(block, letters, 3));
  USE(13, (free(strdup(block)), 0));
  USE(2, (free(strndup(block, 16)), 0));
  USE(13, strcmp(block, letters));
  USE(1, strcmp("z", block));
  USE(2, strncmp(block, letters, 9));
  USE(2, strcasecmp(block, "AAAAAAAAAz"));
  USE(1, strchr(block, 'a'));
  USE(13, strchr(block, 'z'));
  USE(13, strrchr(block, 'a'));
  USE(13, strstr(block, "z"));
  USE(13, strspn(block, "a"));
  USE(1, strcspn(block, "a"));
  USE(13, strpbrk(block, "z"));
  USE(13, strtok_r(block, "z", &rest));
  USE(13, strtol(block, NULL, 16));
  USE(1, strtod(block, NULL));
  USE(5, wmemset((wchar_t *)block, 0, 10));
  USE(13, (qsort(block, 25, 4, compare), 0));
}

static void transfers(void) {
  int zero = open("/dev/zero", O_RDWR), sockets[2];
  FILE *stream = fdopen(zero, "r+"), *text = fmemopen(letters, 100, "r");
  EXPECT(!socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
  USE(13, read(zero, block, 100));
  USE(0, read(-1, block, 100));
  USE(13, __read_chk(zero, block, 100, 200));
  USE(13, write(zero, block, 100));
  USE(13, pread(zero, block, 100, 0));
  USE(13, readv(zero, &part, 1));
  USE(13, pwritev(zero, &part, 1, 0));
  USE(13, send(sockets[0], block, 100, 0));
  USE(13, sendmsg(sockets[0], &message, 0));
  USE(13, sendto(sockets[0], block, 100, 0, NULL, 0));
  USE(13, recv(sockets[1], block, 500, 0));
  USE(13, recvmsg(sockets[1], &message, 0));
  USE(1, recvfrom(sockets[1], block, 8, MSG_TRUNC, NULL, NULL));
  USE(13, fwrite(block, 10, 10, stream));
  USE(13, fputs(block, stream));
  USE(13, fread(block, 4, 25, stream));
  USE(2, fgets(block, 11, text));
  USE(12, getline(&block, &(size_t){size}, text));
  USE(13, fprintf(stream, "%*d %Lf %g %% %s", 3, 1, 1.0L, 2.0, block));
  USE(1, fprintf(stream, "%.*s", 8, block));
  USE(13, sprintf(block, "%s", letters));
  USE(2, __snprintf_chk(block, 16, 0, 200, "%s", letters));
  USE(13, sscanf(block, "%s", other));
  USE(12, sscanf(letters, "%*5s%2[a]%s", other, block));
}

int main(void) {
  memset(letters, 'a', 100);
  memory_and_strings();
  transfers();
  return 0;
}
