#include "interpose/diverted/hooks.h"

#include "interpose/diverted/presence.h"
#include "interpose/loader_calls.h"
#include "interpose/preload/tracking.h"
#include "runtime/opening.h"

#include <unwind.h>

_Unwind_Reason_Code mp_note_exception(int version, _Unwind_Action actions);

// The personality routine of the frame below: operator new has thrown.
__attribute__((used)) _Unwind_Reason_Code mp_note_exception(int version, _Unwind_Action actions) {
  (void)version;
  if (actions & _UA_CLEANUP_PHASE) {
    mp_is_in_allocator = false;
    mp_hook_leave();
  }
  return _URC_CONTINUE_UNWIND;
}

MP_UNRECORDED MP_NOINLINE static size_t call_inside(size_t a, size_t b, size_t c, size_t d,
                                                    size_t e, size_t trampoline) {
  __asm__(".cfi_personality 0x1b, mp_note_exception");
  mp_is_in_allocator = true;
  const size_t result = ((mp_own_function *)trampoline)(a, b, c, d, e, 0);
  mp_is_in_allocator = false;
  return result;
}

MP_UNRECORDED MP_NOINLINE static size_t serve_allocation(size_t result, size_t size,
                                                         struct mp_caller caller) {
  if (MP_UNLIKELY(MP_LOAD(mp_malloc_is_foreign)))
    mp_note_malloc_reached();
  if (mp_preload_mode == MP_PRELOAD_EVERY_BLOCK)
    mp_track_unsampled((void *)result, size, caller);
  else if (!mp_sampler_passes_over(&mp_thread_sampler, size))
    mp_track((void *)result, size, caller);
  mp_hook_leave();
  return result;
}

MP_NOINLINE static void serve_release(void *block, const void *return_address) {
  if (!block || !mp_hook_enter())
    return;
  if (mp_is_in_loader(return_address))
    mp_note_loader_free(block);
  if (mp_may_be_tracked(block))
    mp_forget_quickly(block);
  mp_hook_leave();
}

// A release is passed on last, by a jump.
MP_INLINE size_t serve(enum mp_allocator_function function, struct mp_own_call call,
                       const void *return_address, struct mp_caller caller) {
  const size_t *words = call.arguments;
  if (call.action == MP_OWN_RELEASE)
    serve_release(call.block, return_address);
  if (call.action == MP_OWN_RELEASE || call.action == MP_OWN_MEASURE || mp_is_in_allocator ||
      !mp_hook_enter())
    return ((mp_own_function *)words[5])(words[0], words[1], words[2], words[3], words[4], 0);
  if (function == MP_FUNCTION_calloc && mp_is_in_loader(return_address))
    mp_note_loader_calloc(words[0], words[1]);
  if (call.action == MP_OWN_ALLOCATE)
    return serve_allocation(call_inside(words[0], words[1], words[2], words[3], words[4], words[5]),
                            call.size, caller);
  const struct mp_own_call copy = call;
  const size_t result = mp_own_call_serve(&copy, caller);
  mp_hook_leave();
  return result;
}

#define WITH_STANDARD_FUNCTIONS
#define OWN(name, action, block, size, alignment, traits)                                          \
  MP_UNRECORDED static size_t hook_##name(size_t a, size_t b, size_t c, size_t d, size_t e,        \
                                          size_t trampoline) {                                     \
    const struct mp_own_call call = {call_inside, {a, b, c, d, e, trampoline},                     \
                                     action,      (void *)(block),                                 \
                                     size,        alignment,                                       \
                                     traits};                                                      \
    return serve(MP_FUNCTION_##name, call, __builtin_return_address(0), MP_CALLER());              \
  }
#include "common/allocator_functions.def"

// A table would have to be relocated in every process.
mp_own_function *mp_hook_for(enum mp_allocator_function function) {
#define OWN(name, ...)                                                                             \
  if (function == MP_FUNCTION_##name)                                                              \
    return hook_##name;
#include "common/allocator_functions.def"
  return NULL;
}

_Static_assert(offsetof(struct mp_slot, hook) - offsetof(struct mp_slot, trampoline) == 64,
               "the code below has this distance");

// What is put back into rax is the caller's value, or else the result.
#define KEEPING_REGISTERS(name, after_call)                                                        \
  ".globl " #name "; .hidden " #name "\n" #name ": .cfi_startproc; .cfi_def_cfa_offset 16\n"       \
  "push %rbp; .cfi_def_cfa_offset 24; .cfi_offset %rbp, -24\n"                                     \
  "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"                                                   \
  "push %rax; push %rdx; push %rdi; push %rsi; push %rcx; push %r8; push %r10; push %r11\n"        \
  "sub $256, %rsp; and $-16, %rsp\n"                                                               \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps %xmm\\n, 16*\\n(%rsp); .endr\n"            \
  "call *64(%r9)\n" after_call                                                                     \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps 16*\\n(%rsp), %xmm\\n; .endr\n"            \
  "lea -64(%rbp), %rsp\n"                                                                          \
  "pop %r11; pop %r10; pop %r8; pop %rcx; pop %rsi; pop %rdi; pop %rdx; pop %rax\n"                \
  "pop %rbp; .cfi_def_cfa %rsp, 16; .cfi_restore %rbp\n"                                           \
  "pop %r9; .cfi_def_cfa_offset 8\n"                                                               \
  "ret; .cfi_endproc\n"

__asm__(".pushsection memprof_unrecorded, \"ax\", @progbits\n" KEEPING_REGISTERS(
    mp_call_keeping_registers, "mov %rax, -8(%rbp)\n")
            KEEPING_REGISTERS(mp_release_keeping_registers, "") ".popsection");
