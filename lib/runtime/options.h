// The values of MEMPROF_OPTIONS, as listed in options.def.
//
// Invariant: they hold their defaults from the first instruction, and change only during start-up.
#pragma once

#include "protocol/option_parser.h"

struct mp_options {
#define MP_GROUP(title)
#define MP_OPTION(kind, name, initial, least, most, help) mp_option_##kind name;
#define MP_DIRECTIVE(name, help)
#define MP_IGNORED(kind, name)
#include "runtime/options.def"
};

MP_SHARED struct mp_options mp_options;

static inline bool mp_options_want_leak_scan(void) {
  return mp_options.detect_leaks || mp_options.retainers;
}

// A parser for these options that stores into `values`.
// Unknown options get a warning.
struct mp_option_parser mp_options_parser(struct mp_options *values, struct mp_arena *arena);

// Applies the program's defaults and then the environment variable. If either has a mistake, it
// prints an error and returns false.
bool mp_options_load(const char *program_defaults, struct mp_arena *arena);

void mp_options_print_help(void);
