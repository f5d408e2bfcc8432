// A service that allocates when it is told to. See support/services.py.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <malloc.h>
#include <new>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void *kept[1 << 21];
static size_t count;
static void *(*volatile saved_malloc)(size_t) = malloc;

extern "C" {
void keep() {
  for (int round = 0; round < 100; round++)
    kept[count++] = malloc(1000);
}

void churn() {
  for (int round = 0; round < 100; round++)
    free(saved_malloc(50));
}

void each_way() {
  void *aligned, *blocks[] = {calloc(3, 100), realloc(malloc(10), 5000), aligned_alloc(64, 640),
                              posix_memalign(&aligned, 256, 70) ? nullptr : aligned};
  for (void *block : blocks)
    free(block);
  delete[] new char[900];
  kept[count++] = realloc(nullptr, 7);
}

void *in_thread(void *) { return kept[count++] = malloc(333); }

void after_throw() {
  try {
    kept[count] = operator new((size_t)1 << 60);
  } catch (const std::bad_alloc &) {
    kept[count++] = malloc(77);
  }
}

void fill() {
  for (int round = 0; round < 1000000; round++)
    kept[count++] = malloc(16);
}
}

static void drop() {
  while (count)
    free(kept[--count]);
}

static void start_thread() {
  pthread_t thread;
  pthread_create(&thread, nullptr, in_thread, nullptr);
  pthread_join(thread, nullptr);
}

static void start_child() {
  int status;
  if (!fork())
    keep(), churn(), drop(), _exit(0);
  if (wait(&status) < 0 || status)
    abort();
}

static void use_plugin() {
  void *plugin = dlopen("./plugin.so", RTLD_NOW | RTLD_DEEPBIND);
  kept[count++] = ((void *(*)())dlsym(plugin, "from_plugin"))();
  dlclose(plugin);
}

// The child takes the orders from now on.
static void hand_to_child() {
  if (fork())
    wait(nullptr), _exit(0);
  printf("%d ", getpid());
}

static void replace_self() { execlp("cat", "cat", nullptr); }

static void *serve(void *) {
  static const struct {
    const char *name;
    void (*run)();
  } orders[] = {{"keep", keep},           {"churn", churn},       {"each", each_way},
                {"throw", after_throw},   {"fill", fill},         {"drop", drop},
                {"thread", start_thread}, {"child", start_child}, {"plugin", use_plugin},
                {"hand", hand_to_child},  {"exec", replace_self}};
  char name[16];
  printf("%d\n", getpid());
  for (fflush(stdout); scanf("%15s", name) == 1; fflush(stdout)) {
    for (const auto &order : orders)
      if (!strcmp(name, order.name))
        order.run();
    puts("done");
  }
  exit(0);
}

// With an argument, the main thread ends.
int main(int argument_count, char **) {
  pthread_t thread;
  setvbuf(stdin, nullptr, _IONBF, 0);
  if (argument_count == 1)
    serve(nullptr);
  pthread_create(&thread, nullptr, serve, nullptr);
  pthread_exit(nullptr);
}
