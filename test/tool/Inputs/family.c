// Two workers with titles hold 8 MB and 4 MB at the same time, and then a third holds 10 MB.
// First of all, it calls exec with 1 MB in hand.

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

static void hold(size_t size) {
  kept = malloc(size);
  usleep(300000);
  free(kept);
  kept = malloc(size / 1000);
}

static void start(char *title, const char *text, size_t size) {
  if (fork())
    return;
  strcpy(title, text); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
  hold(size);
  exit(0);
}

int main(int count, char **arguments) {
  if (count == 1) {
    kept = malloc(1000000);
    execl(arguments[0], arguments[0], "with room for the titles", NULL);
  }
  start(arguments[0], "family: reader", 8000000);
  start(arguments[0], "family: writer", 4000000);
  wait(NULL), wait(NULL);
  usleep(50000);
  start(arguments[0], "family: sweeper", 10000000);
  wait(NULL);
}
