// One thread makes blocks and another frees them. Blocks pass in batches, so neither spins.

#include "random.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 2000, SLOTS = 8, BATCHES = 2000 };
static char *queue[SLOTS][BATCH];
static sem_t filled, emptied;

static void *consume(void *unused) {
  uintptr_t sum = (uintptr_t)unused;
  for (int batch = 0; batch < BATCHES; batch++) {
    sem_wait(&filled);
    for (int index = 0; index < BATCH; index++) {
      sum += (uintptr_t)queue[batch % SLOTS][index][0];
      free(queue[batch % SLOTS][index]);
    }
    sem_post(&emptied);
  }
  return (void *)sum;
}

int main(void) {
  uint64_t state = 1;
  pthread_t consumer;
  sem_init(&filled, 0, 0);
  sem_init(&emptied, 0, SLOTS);
  pthread_create(&consumer, NULL, consume, NULL);
  for (int batch = 0; batch < BATCHES; batch++) {
    sem_wait(&emptied);
    for (int index = 0; index < BATCH; index++) {
      char *block = malloc(16 + next_random(&state) % 240);
      block[0] = (char)(index % 100);
      queue[batch % SLOTS][index] = block;
    }
    sem_post(&filled);
  }
  void *sum;
  pthread_join(consumer, &sum);
  printf("%lu\n", (uintptr_t)sum);
  return 0;
}
