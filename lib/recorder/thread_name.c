#include "recorder/thread_name.h"

#include "base/bytes.h"
#include "os/mapping.h"
#include "os/system_call.h"

#include <sys/prctl.h>

static MP_THREAD_VARIABLE struct known_name {
  pthread_t owner;
  bool is_current;
  char text[MP_THREAD_NAME_SIZE];
  uint16_t number;
  uint64_t first_key; // Of the ledger in which it has that number.
} known_storage;
#define known MP_THIS_THREAD(known_storage)

uint16_t mp_thread_name_in(struct mp_ledger *ledger) {
  MP_STORE(known.owner, pthread_self());
  if (!MP_EXCHANGE(known.is_current, true)) {
    char text[MP_THREAD_NAME_SIZE] = "";
    if (MP_SYSTEM(prctl, PR_GET_NAME, text) && !known.text[0])
      mp_move(known.text, MEMPROF_OTHER_THREADS, sizeof MEMPROF_OTHER_THREADS);
    else if (text[0])
      mp_move(known.text, text, sizeof text);
    known.first_key = 0;
  }
  if (known.first_key != ledger->first_key) {
    known.number = mp_ledger_name_thread(ledger, known.text);
    MP_SIGNAL_FENCE();
    known.first_key = ledger->first_key;
  }
  return known.number;
}

// A pthread_t is an address, and static thread-local storage lies at a fixed distance from it.
// `owner` confirms that before we write. A thread that has not set `owner` has no cached name.
void mp_thread_name_expire(pthread_t thread) {
  struct known_name *theirs = (struct known_name *)((uintptr_t)&known - pthread_self() + thread);
  if (mp_is_readable((uintptr_t)theirs) && pthread_equal(MP_LOAD(theirs->owner), thread))
    MP_STORE(theirs->is_current, false);
}

// The id of a thread's CPU clock encodes the thread's id, which saves a system call.
uint64_t mp_thread_id(void) {
  clockid_t clock = 0;
  pthread_getcpuclockid(pthread_self(), &clock);
  return mp_max((uint32_t)~clock >> 3, 1);
}
