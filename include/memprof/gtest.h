/* Makes each googletest test a scope named Suite.Test; see <memprof/scope.h>.
 *
 * Include it in one or more C++ files of the test program, or compile with -include. It needs no
 * library, and does nothing unless the program is being profiled. It also does nothing in C and in
 * a program without googletest, so a whole project can be compiled with it.
 *
 * For that reason it does not include googletest's headers. It refers weakly to six functions of
 * googletest, and relies on these facts, which hold from googletest 1.7 on:
 * - A listener and an environment are objects of the Itanium C++ ABI with only a vtable pointer.
 * The vtable begins with the two destructors, and its other functions return nothing.
 * - Only OnTestStart() and OnTestEnd() get the current TestInfo as their argument.
 * - A TestInfo begins with the names of its suite and its test, as two std::string. */
#ifndef MEMPROF_GTEST_H
#define MEMPROF_GTEST_H

#if defined(__cplusplus) && !defined(__ASSEMBLER__)
#if __has_include(<string>)

#pragma GCC system_header

#include "scope.h"

extern "C++" {
#include <string>

namespace memprof {
namespace gtest {

#define MEMPROF_GTEST_FUNCTION(symbol) __asm__(symbol) __attribute__((weak, visibility("default")))
extern "C" {
void *memprof_gtest_instance() MEMPROF_GTEST_FUNCTION("_ZN7testing8UnitTest11GetInstanceEv");
void *memprof_gtest_listeners(void *unit_test)
    MEMPROF_GTEST_FUNCTION("_ZN7testing8UnitTest9listenersEv");
const std::string *memprof_gtest_current_test(void *unit_test)
    MEMPROF_GTEST_FUNCTION("_ZNK7testing8UnitTest17current_test_infoEv");
void *memprof_gtest_add_environment(void *unit_test, void *environment)
    MEMPROF_GTEST_FUNCTION("_ZN7testing8UnitTest14AddEnvironmentEPNS_11EnvironmentE");
void memprof_gtest_append(void *listeners, void *listener)
    MEMPROF_GTEST_FUNCTION("_ZN7testing18TestEventListeners6AppendEPNS_17TestEventListenerE");
void *memprof_gtest_release(void *listeners, void *listener)
    MEMPROF_GTEST_FUNCTION("_ZN7testing18TestEventListeners7ReleaseEPNS_17TestEventListenerE");
}
#undef MEMPROF_GTEST_FUNCTION

/* Each file has a copy of what follows. The runtime lets one of them act. */
namespace {

/* To googletest, this is a listener or an environment. */
struct observer {
  typedef void method(observer *self, const void *argument);
  method *const *vtable;
  bool is_listening, is_in_test;
  memprof_scope scope;
  const char *death_test; /* Its name, in a process that was started to run one. */
  method *slots[2 + 32];  /* The offset to the top and the type, and then room for new events. */
};
observer the_observer;

/* The observer is static, so googletest's `delete` only tells that it is no longer used. */
inline void on_delete(observer *self, const void *) { self->is_listening = false; }

/* Receives every event of the listener. It allocates nothing. */
inline void on_event(observer *self, const void *argument) {
  const std::string *names = memprof_gtest_current_test(memprof_gtest_instance());
  if (!names || argument != names)
    return;
  self->is_in_test = !self->is_in_test;
  if (!self->is_in_test) {
    memprof_scope_end(self->scope);
    return;
  }
  const std::string::size_type suite = names[0].size(), test = names[1].size();
  char *name = static_cast<char *>(__builtin_alloca(suite + test + 2));
  __builtin_memcpy(name, names[0].data(), suite);
  name[suite] = '.';
  __builtin_memcpy(name + suite + 1, names[1].c_str(), test + 1);
  self->scope = memprof_scope_begin(name);
}

/* Receives the calls of the environment. The first is SetUp(), after googletest's start-up. */
inline void on_set_up(observer *self, const void *) {
  if (!self->is_in_test)
    memprof_scope_begin(self->death_test);
  self->is_in_test = true;
}

/* The value of the last argument that begins with `flag`, or null. */
inline const char *value_of_flag(int count, char **arguments, const char *flag) {
  const std::string::size_type length = __builtin_strlen(flag);
  while (count-- > 0)
    if (arguments[count] && !__builtin_strncmp(arguments[count], flag, length))
      return arguments[count] + length;
  return 0;
}

/* glibc passes the program's arguments to constructors. A "threadsafe" death test runs the program
 * again with its own name as the filter, and sends no events there. */
__attribute__((constructor)) void start_observing(int count, char **arguments) {
  if (!memprof_gtest_instance || !memprof_gtest_listeners || !memprof_gtest_current_test ||
      !memprof_gtest_add_environment || !memprof_gtest_append || !memprof_gtest_release ||
      !memprof_scope_ask(MEMPROF_SCOPE_CLAIM_GTEST, "", 0))
    return;
  observer *self = &the_observer;
  if (value_of_flag(count, arguments, "--gtest_internal_run_death_test="))
    self->death_test = value_of_flag(count, arguments, "--gtest_filter=");
  for (unsigned slot = 2; slot < sizeof self->slots / sizeof *self->slots; slot++)
    self->slots[slot] = slot < 4 ? on_delete : self->death_test ? on_set_up : on_event;
  self->vtable = self->slots + 2;
  self->is_listening = !self->death_test;
  self->is_in_test = memprof_gtest_current_test(memprof_gtest_instance()) != 0; /* After dlopen. */
  if (self->death_test)
    memprof_gtest_add_environment(memprof_gtest_instance(), self);
  else
    memprof_gtest_append(memprof_gtest_listeners(memprof_gtest_instance()), self);
}

/* A library that is unloaded must not leave its listener behind. */
__attribute__((destructor)) void stop_observing() {
  if (!the_observer.is_listening)
    return;
  memprof_gtest_release(memprof_gtest_listeners(memprof_gtest_instance()), &the_observer);
  if (the_observer.is_in_test)
    memprof_scope_end(the_observer.scope);
  memprof_scope_ask(MEMPROF_SCOPE_RELEASE_GTEST, "", 0);
}

} /* namespace */
} /* namespace gtest */
} /* namespace memprof */
}

#endif
#endif

#endif
