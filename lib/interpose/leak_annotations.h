// The functions by which a program tells LeakSanitizer what is no leak.
//
// They are not exported, since programs look for such names to learn whether they run under a
// sanitizer. Weak references to these five alone are bound, in the modules that are there at
// start-up, and only if leaks are to be found.
#pragma once

void mp_leak_annotations_start(void);
