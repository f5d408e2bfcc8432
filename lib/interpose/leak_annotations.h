// Implements the functions by which a program tells LeakSanitizer what is not a leak, such as
// __lsan_ignore_object().
//
// They are not exported, since programs look for such names to learn whether they run under a
// sanitizer. Instead, weak references to them are bound directly, and only if a leak scan is
// wanted. That happens at start-up, or when a module that was loaded later first allocates.
#pragma once

void mp_leak_annotations_start(void);
