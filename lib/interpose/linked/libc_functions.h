// The counted function of libstdc++. Those of libc need no start-up; see libc_functions.def.
#pragma once

// Has std::hash count what it reads. Its function is rebound and not defined here, because a
// definition would keep the real one out of a program that links libstdc++ statically.
void mp_count_hashed_bytes(void);
