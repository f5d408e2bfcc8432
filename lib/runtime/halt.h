// Halts the other threads of a process that is dying of a signal. Without the profiler the kernel
// would kill them at once, so they must not run on while the last dump is made.
//
// It needs neither ptrace nor /proc. It sends the process the signal that glibc reserves for
// setuid(), which a program can neither block nor wait for through libc. The handler sends the
// signal again, for the next thread, and then waits. A halted thread's registers lie in the signal
// frame on its stack, where the leak scan finds them.
//
// Invariant: a halted thread holds no lock that a dump needs, since those are only held with all
//            signals blocked.
// Context:   signal handlers, with all signals blocked.
#pragma once

// Makes every other thread wait, without waiting for them. If another thread has called this first,
// the caller is halted instead.
void mp_halt_other_threads(void);

// Call after the dump, just before signal `number` kills the process. If a core dump may follow,
// this gives the halted threads their own registers back. If the process survives, as when a
// debugger suppresses the signal, the threads continue after a few seconds.
void mp_halt_await_death(int number);
