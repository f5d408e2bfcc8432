// Start-up for counting the accesses of library functions. Only one function of libstdc++ needs
// any. The libc functions in libc_functions.def are simply interposed.
#pragma once

// Makes std::hash count the bytes that it reads. Its function is rebound and not defined here,
// because a definition would keep the real one out of a program that links libstdc++ statically.
void mp_count_hashed_bytes(void);
