// What programs call through <memprof/scope.h> and <memprof/gtest.h>.

#include "recorder/scopes.h"
#include "runtime/start.h"

#include <memprof/scope.h>

static bool has_gtest_listener;

// A request of a later version of the header is ignored.
MP_INTERPOSER memprof_scope __memprof_scope_request(int request, const char *name,
                                                    memprof_scope scope) {
  switch (mp_runtime_started ? request : -1) {
  case MEMPROF_SCOPE_BEGIN:
    return mp_scope_begin(MP_SCOPE_OF_PROCESS, name);
  case MEMPROF_SCOPE_BEGIN_IN_THREAD:
    return mp_scope_begin(MP_SCOPE_OF_THREAD, name);
  case MEMPROF_SCOPE_END:
    mp_scope_end(scope);
    return 0;
  case MEMPROF_SCOPE_PAUSE:
  case MEMPROF_SCOPE_RESUME:
    mp_scopes_pause(MP_SCOPE_OF_PROCESS, request == MEMPROF_SCOPE_PAUSE);
    return 0;
  case MEMPROF_SCOPE_PAUSE_THREAD:
  case MEMPROF_SCOPE_RESUME_THREAD:
    mp_scopes_pause(MP_SCOPE_OF_THREAD, request == MEMPROF_SCOPE_PAUSE_THREAD);
    return 0;
  case MEMPROF_SCOPE_CLAIM_GTEST:
  case MEMPROF_SCOPE_RELEASE_GTEST:
    return !MP_EXCHANGE(has_gtest_listener, request == MEMPROF_SCOPE_CLAIM_GTEST);
  default:
    return 0;
  }
}
