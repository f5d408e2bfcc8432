// The functions by which a program tells LeakSanitizer what is no leak.
//
// They are not exported, since programs look for such names to learn whether they run under a
// sanitizer. Weak references to these five alone are bound, and only if leaks are to be found: at
// start-up, or when a module that was loaded later first allocates.
#pragma once

void mp_leak_annotations_start(void);
