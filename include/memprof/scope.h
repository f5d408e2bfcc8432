/* Lets a program name a phase, a test or a kind of request, so that memprof-rt reports its peak,
 * allocations and lost blocks separately. It can also pause the recording.
 *
 *   memprof_scope scope = memprof_scope_begin("parse");     {
 *   parse();                                                  memprof::scope scope("parse");
 *   memprof_scope_end(scope);                                 parse();
 *                                                           }
 *
 * It needs no library, and includes no other header. Where no runtime is loaded, each call is a
 * test and a branch. Any thread may call, and so may a signal handler. */
#ifndef MEMPROF_SCOPE_H
#define MEMPROF_SCOPE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Identifies one use of a scope. Ending 0 does nothing. */
typedef __UINT64_TYPE__ memprof_scope;

/* Internal: the runtime's entry point. Call the functions below instead. */
enum memprof_scope_request {
  MEMPROF_SCOPE_BEGIN,
  MEMPROF_SCOPE_BEGIN_IN_THREAD,
  MEMPROF_SCOPE_END,
  MEMPROF_SCOPE_PAUSE,
  MEMPROF_SCOPE_PAUSE_THREAD,
  MEMPROF_SCOPE_RESUME,
  MEMPROF_SCOPE_RESUME_THREAD,
  MEMPROF_SCOPE_CLAIM_GTEST, /* Returns 1 unless the listener of <memprof/gtest.h> is claimed. */
  MEMPROF_SCOPE_RELEASE_GTEST
};
typedef memprof_scope memprof_scope_hook(int request, const char *name, memprof_scope scope);
extern memprof_scope_hook __memprof_scope_request __attribute__((weak, visibility("default")));

#define MEMPROF_SCOPE_CALL static __inline__ __attribute__((always_inline, unused))

MEMPROF_SCOPE_CALL memprof_scope memprof_scope_ask(int request, const char *name,
                                                   memprof_scope scope) {
  memprof_scope_hook *hook;
#if defined(__x86_64__) && !defined(__PIC__)
  /* Without position-independent code, the linker would decide that there is no runtime. */
  __asm__(".weak __memprof_scope_request\n\t"
          "{movq __memprof_scope_request@GOTPCREL(%%rip), %0"
          "|mov %0, QWORD PTR [rip + __memprof_scope_request@GOTPCREL]}"
          : "=r"(hook));
#else
  hook = __memprof_scope_request;
#endif
  return __builtin_expect(!hook, 1) ? 0 : hook(request, name, scope);
}

/* Begins a scope for the allocations of all threads. The name is copied. */
MEMPROF_SCOPE_CALL memprof_scope memprof_scope_begin(const char *name) {
  return memprof_scope_ask(MEMPROF_SCOPE_BEGIN, name, 0);
}

/* Begins a scope for the allocations of the calling thread, which must also end it. */
MEMPROF_SCOPE_CALL memprof_scope memprof_thread_scope_begin(const char *name) {
  return memprof_scope_ask(MEMPROF_SCOPE_BEGIN_IN_THREAD, name, 0);
}

/* Ends a scope, and any of the same kind that began inside it and are still open. */
MEMPROF_SCOPE_CALL void memprof_scope_end(memprof_scope scope) {
  memprof_scope_ask(MEMPROF_SCOPE_END, "", scope);
}

/* New blocks are not counted until each pause has been matched by a resume. Frees still are. */
MEMPROF_SCOPE_CALL void memprof_pause(void) { memprof_scope_ask(MEMPROF_SCOPE_PAUSE, "", 0); }
MEMPROF_SCOPE_CALL void memprof_resume(void) { memprof_scope_ask(MEMPROF_SCOPE_RESUME, "", 0); }

/* The same for the calling thread's blocks alone. */
MEMPROF_SCOPE_CALL void memprof_thread_pause(void) {
  memprof_scope_ask(MEMPROF_SCOPE_PAUSE_THREAD, "", 0);
}
MEMPROF_SCOPE_CALL void memprof_thread_resume(void) {
  memprof_scope_ask(MEMPROF_SCOPE_RESUME_THREAD, "", 0);
}

#undef MEMPROF_SCOPE_CALL

#ifdef __cplusplus
}

extern "C++" {
namespace memprof {

/* Guards, which last to the end of their block. None can be copied. */
#define MEMPROF_SCOPE_GUARD(guard, parameters, begin, end)                                         \
  class guard {                                                                                    \
  public:                                                                                          \
    explicit guard parameters : token_(begin) {}                                                   \
    ~guard() { memprof_scope_ask(end, "", token_); }                                               \
                                                                                                   \
  private:                                                                                         \
    guard(const guard &);                                                                          \
    guard &operator=(const guard &);                                                               \
    memprof_scope token_;                                                                          \
  }

MEMPROF_SCOPE_GUARD(scope, (const char *name), memprof_scope_begin(name), MEMPROF_SCOPE_END);
MEMPROF_SCOPE_GUARD(thread_scope, (const char *name), memprof_thread_scope_begin(name),
                    MEMPROF_SCOPE_END);
MEMPROF_SCOPE_GUARD(paused, (), memprof_scope_ask(MEMPROF_SCOPE_PAUSE, "", 0),
                    MEMPROF_SCOPE_RESUME);
MEMPROF_SCOPE_GUARD(thread_paused, (), memprof_scope_ask(MEMPROF_SCOPE_PAUSE_THREAD, "", 0),
                    MEMPROF_SCOPE_RESUME_THREAD);

#undef MEMPROF_SCOPE_GUARD

} /* namespace memprof */
}
#endif

#endif
