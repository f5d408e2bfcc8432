// What the test programs need that C cannot say.
#pragma once

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#ifdef __x86_64__

// No interposer sees it.
static inline long bare_call(long number, long first, long second, long third, long fourth,
                             long fifth) {
  register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth, r9 __asm__("r9") = 0;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

#define FORK_CALL SYS_fork

#define CLEAR_SCRATCH_REGISTERS()                                                                  \
  __asm__ volatile("xor %%ecx, %%ecx; xor %%edx, %%edx; xor %%esi, %%esi; xor %%edi, %%edi\n"      \
                   "xor %%r8d, %%r8d; xor %%r9d, %%r9d; xor %%r10d, %%r10d; xor %%r11d, %%r11d" :: \
                       : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory")

// For ever, with the complement of one word in an ordinary register and of the other in a vector.
#define SPIN_HOLDING(plain, vector)                                                                \
  __asm__ volatile("not %0; not %1; movq %1, %%xmm9; xor %1, %1; 1: pause; jmp 1b"                 \
                   : "+r"(plain), "+r"(vector)                                                     \
                   :                                                                               \
                   : "xmm9")

#define COPY_UNCOUNTED(to, from, count)                                                            \
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory")

#define CALL_ON_STACK(top, function, argument)                                                     \
  __asm__ volatile("mov %0, %%rsp; call *%1" ::"r"(top), "r"(function), "D"(argument) : "memory")

// Code that passes its first argument to its second. The last two have junk for a frame pointer:
// that argument, and an address below the frame.
#define FRAMELESS_CODE "\x50\xff\xd6\x59\xc3"
#define LINKED_CODE "\x55\x48\x89\xe5\xff\xd6\x90\x5d\xc3"
#define WILD_CODE "\x55\x48\x89\xfd\xff\xd6\x90\x5d\xc3"
#define LOW_CODE "\x55\x48\x8d\x6c\x24\xf8\xff\xd6\x90\x5d\xc3"
// The same without a frame pointer, but with nothing except an epilogue after the call.
#define TRAMPOLINE_CODE "\x48\x83\xec\x08\xff\xd6\x48\x83\xc4\x08\xc3"
#define SAVING_TRAMPOLINE_CODE "\x55\x31\xed\xff\xd6\x5d\xc3"
enum { FRAMELESS_RETURN = 3 };

static inline char *after_first_call(char *code) { return (char *)memchr(code, 0xe8, 64) + 5; }

#else

static inline long bare_call(long number, long first, long second, long third, long fourth,
                             long fifth) {
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second,
                   x2 __asm__("x2") = third, x3 __asm__("x3") = fourth, x4 __asm__("x4") = fifth,
                   x5 __asm__("x5") = 0;
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}

#define FORK_CALL SYS_clone

#define CLEAR_SCRATCH_REGISTERS()                                                                  \
  __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17; mov x\\n, 0; .endr" ::     \
                       : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", \
                         "x12", "x13", "x14", "x15", "x16", "x17", "memory")

#define SPIN_HOLDING(plain, vector)                                                                \
  __asm__ volatile("mvn %0, %0; mvn %1, %1; fmov d20, %1; mov %1, 0; 1: yield; b 1b"               \
                   : "+r"(plain), "+r"(vector)                                                     \
                   :                                                                               \
                   : "v20")

#define COPY_UNCOUNTED(to, from, count)                                                            \
  __asm__ volatile("1: ldrb w9, [%1], 1; strb w9, [%0], 1; subs %2, %2, 1; b.ne 1b"                \
                   : "+r"(to), "+r"(from), "+r"(count)                                             \
                   :                                                                               \
                   : "x9", "cc", "memory")

#define CALL_ON_STACK(top, function, argument)                                                     \
  __asm__ volatile("mov sp, %0; mov x0, %2; blr %1" ::"r"(top), "r"(function), "r"(argument)       \
                   : "x0", "x30", "memory")

#define ENTER "\xfd\x7b\xbf\xa9"                      // stp x29, x30, [sp, -16]!
#define CALL_SECOND "\x20\x00\x3f\xd6"                // blr x1
#define EPILOGUE "\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6"   // ldp; ret
#define LEAVE CALL_SECOND "\x1f\x20\x03\xd5" EPILOGUE // With a nop between them.
#define TRAMPOLINE_CODE ENTER CALL_SECOND EPILOGUE
#define SAVING_TRAMPOLINE_CODE ENTER "\xfd\x03\x00\xaa" CALL_SECOND EPILOGUE
#define FRAMELESS_CODE ENTER LEAVE
#define LINKED_CODE ENTER "\xfd\x03\x00\x91" LEAVE
#define WILD_CODE ENTER "\xfd\x03\x00\xaa" LEAVE
#define LOW_CODE ENTER "\xfd\x23\x00\xd1" LEAVE
enum { FRAMELESS_RETURN = 8 };

static inline char *after_first_call(char *code) {
  while ((code[3] & 0xfc) != 0x94)
    code += 4;
  return code + 4;
}

#endif

static inline void *place_code(void *place, const char *code, size_t size) {
  memcpy(place, code, size);
  __builtin___clear_cache((char *)place, (char *)place + size);
  return place;
}
