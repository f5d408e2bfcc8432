// FILTER(what happens to any other call, RULE(...), ...) installs a seccomp filter.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RULE(name, action)                                                                         \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(name) RULE(name, SECCOMP_RET_ALLOW)

#define FILTER(otherwise, ...)                                                                     \
  do {                                                                                             \
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), __VA_ARGS__,               \
                                 BPF_STMT(BPF_RET | BPF_K, otherwise)};                            \
    const struct sock_fprog program = {sizeof code / sizeof *code, code};                          \
    EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&                                              \
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));                                 \
  } while (0)
