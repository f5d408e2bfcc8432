// The patterns of LeakSanitizer's suppressions. The tool matches them in a profile, and the runtime
// when the program asks for a leak check.
#pragma once

#include "base/compiler.h"

// Whether the pattern matches any part of `text`, which may be NULL. In a pattern, * matches any
// text, a leading ^ anchors it to the start, and a trailing $ to the end.
bool mp_suppression_matches(const char *pattern, size_t pattern_length, const char *text,
                            size_t length);

// Lines that the runtime adds to a process's suppressions. After the first comes why leak checking
// is off, and after the second which suppressions could not be read.
#define MP_LEAK_CHECK_OFF "off:"
#define MP_SUPPRESSIONS_UNREAD "unread:"
