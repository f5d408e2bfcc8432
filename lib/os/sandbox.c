#include "os/sandbox.h"

#include "base/bytes.h"
#include "os/call_table.h"
#include "os/mapping.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

struct mp_filter {
  struct mp_filter *older;
  const struct sock_filter *code; // NULL for a filter that we know only by `allowed`.
  size_t length;                  // In instructions, or 1 without code. 0 once it is withdrawn.
  enum mp_call_property allowed;  // Without code, the filter allows the calls with this property.
  void *spared;                   // The thread pointer of a thread that it does not bind.
};

struct mp_filter *mp_filters;
static void *main_thread;

void mp_sandbox_start(void) { main_thread = mp_thread_pointer(); }

void mp_sandbox_confirm(struct mp_filter *filter, bool is_for_all_threads) {
  if (filter && !is_for_all_threads && mp_thread_pointer() != main_thread)
    MP_STORE(filter->spared, main_thread);
  for (; filter && is_for_all_threads; filter = filter->older)
    MP_STORE(filter->spared, NULL);
}

static struct mp_filter *add(struct mp_filter *filter, const struct sock_filter *code,
                             size_t length, enum mp_call_property allowed) {
  *filter = (struct mp_filter){MP_ACQUIRE(mp_filters), code, length, allowed, NULL};
  while (!MP_COMPARE_EXCHANGE(mp_filters, filter->older, filter)) {
  }
  return filter;
}

void mp_sandbox_add_unknown(void) {
  static struct mp_filter filter;
  if (!filter.allowed)
    add(&filter, NULL, 1, MP_BASIC);
}

struct mp_filter *mp_sandbox_add_strict(void) {
  static struct mp_filter filter;
  MP_STORE(filter.length, 1);
  return filter.allowed ? &filter : add(&filter, NULL, 1, MP_STRICT);
}

struct mp_filter *mp_sandbox_add(const struct sock_fprog *program) {
  if (!mp_is_readable((uintptr_t)program) || !mp_is_readable((uintptr_t)&program->filter) ||
      !program->len || program->len > BPF_MAXINSNS)
    return NULL;
  const size_t size = program->len * sizeof *program->filter;
  for (size_t offset = 0; offset < size + MP_PAGE_SIZE; offset += MP_PAGE_SIZE)
    if (!mp_is_readable((uintptr_t)program->filter +
                        mp_min(offset, size - sizeof *program->filter)))
      return NULL;
  struct mp_filter *filter = mp_map(sizeof *filter + size, "memprof seccomp filter", 0);
  if (!filter)
    mp_sandbox_add_unknown();
  return filter ? add(filter, mp_move(filter + 1, program->filter, size), program->len, 0) : NULL;
}

void mp_sandbox_withdraw(struct mp_filter *filter) {
  if (filter)
    MP_STORE(filter->length, 0);
}

static uint32_t calculate(unsigned operation, uint32_t left, uint32_t right) {
  switch (operation) {
  case BPF_ADD:
    return left + right;
  case BPF_SUB:
    return left - right;
  case BPF_MUL:
    return left * right;
  case BPF_DIV:
    return right ? left / right : 0;
  case BPF_AND:
    return left & right;
  case BPF_OR:
    return left | right;
  case BPF_XOR:
    return left ^ right;
  case BPF_LSH:
    return left << right % 32;
  case BPF_RSH:
    return left >> right % 32;
  default:
    return -left;
  }
}

static uint32_t jump_of(struct sock_filter step, uint32_t left, uint32_t right) {
  const unsigned test = BPF_OP(step.code);
  const bool is_true = test == BPF_JEQ   ? left == right
                       : test == BPF_JGT ? left > right
                       : test == BPF_JGE ? left >= right
                                         : (left & right) != 0;
  return test == BPF_JA ? step.k : is_true ? step.jt : step.jf;
}

static uint32_t load(struct sock_filter step, const struct seccomp_data *call,
                     const uint32_t *memory) {
  switch (BPF_MODE(step.code)) {
  case BPF_ABS:
    return step.k < sizeof *call ? ((const uint32_t *)call)[step.k / sizeof(uint32_t)] : 0;
  case BPF_MEM:
    return memory[step.k % BPF_MEMWORDS];
  case BPF_LEN:
    return sizeof *call;
  default:
    return step.k;
  }
}

// Interprets classic BPF. It only jumps forwards, so every program ends.
static uint32_t interpret(const struct sock_filter *code, size_t length,
                          const struct seccomp_data *call) {
  uint32_t accumulator = 0, index = 0, memory[BPF_MEMWORDS] = {0};
  for (size_t at = 0; at < length; at++) {
    const struct sock_filter step = code[at];
    const uint32_t operand = BPF_SRC(step.code) == BPF_X ? index : step.k;
    switch (BPF_CLASS(step.code)) {
    case BPF_LD:
    case BPF_LDX:
      *(BPF_CLASS(step.code) == BPF_LD ? &accumulator : &index) = load(step, call, memory);
      break;
    case BPF_ST:
    case BPF_STX:
      memory[step.k % BPF_MEMWORDS] = BPF_CLASS(step.code) == BPF_ST ? accumulator : index;
      break;
    case BPF_ALU:
      accumulator = calculate(BPF_OP(step.code), accumulator, operand);
      break;
    case BPF_JMP:
      at += jump_of(step, accumulator, operand);
      break;
    case BPF_RET:
      return BPF_RVAL(step.code) == BPF_A ? accumulator : step.k;
    default:
      accumulator = index = BPF_MISCOP(step.code) == BPF_TAX ? accumulator : index;
    }
  }
  return SECCOMP_RET_ALLOW; // The kernel refuses such a filter.
}

size_t mp_sandbox_filter_count(void) {
  size_t count = 0;
  for (const struct mp_filter *filter = MP_ACQUIRE(mp_filters); filter; filter = filter->older)
    count += MP_LOAD(filter->length) != 0;
  return count;
}

bool mp_filter_allows(const struct sock_filter *code, size_t length, long number,
                      const long arguments[6]) {
  struct seccomp_data call = {.nr = (int)number,
                              .arch = MP_AUDIT_ARCH,
                              .instruction_pointer = (uintptr_t)mp_sandbox_allows};
  for (size_t index = 0; arguments && index < MP_COUNT(call.args); index++)
    call.args[index] = (uint64_t)arguments[index];
  const uint32_t action = interpret(code, length, &call) & SECCOMP_RET_ACTION_FULL;
  return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

bool mp_sandbox_allows(long number, const long arguments[6]) {
  for (const struct mp_filter *filter = MP_ACQUIRE(mp_filters); filter; filter = filter->older)
    if (MP_LOAD(filter->spared) != mp_thread_pointer() && MP_LOAD(filter->length) &&
        !(filter->code ? mp_filter_allows(filter->code, MP_LOAD(filter->length), number, arguments)
                       : mp_call_traits(number).properties & filter->allowed))
      return number == SYS_exit_group; // An exit cannot be skipped.
  return true;
}
