// RUN: %clang %s -o program
//
// Every option that LLVM's runtime lists is accepted with LLVM's own default, and is in our help.
// RUN: clang-%{llvm} -fmemory-profile %s -o theirs
// RUN: MEMPROF_OPTIONS=help=1:log_path=stderr:log_suffix=:print_text=1 ./theirs 2> their-help
// RUN: %python %S/Inputs/options_from_help.py their-help > all && test $(wc -l < all) = 99
// RUN: MEMPROF_OPTIONS=include=all:help=0 ./program 2> text && not grep MemProfiler: text
// RUN: MEMPROF_OPTIONS=help=1 ./program 2> help
// RUN: for name in $(grep -P '^\t\w' their-help | grep -v ' '); do grep -qx ".$name" help || exit 1; done
// RUN: %source/tools/dev/options-page | diff - %source/docs/reference/options.md
// RUN: for name in $(grep -P '^\t\w+$' help); do grep -qF "\`$name\`" %source/docs/reference/options.md || exit 1; done
//
// The environment overrides the program, and a later item an earlier one.
// RUN: ./program && ls memprof.profraw.*.own
// RUN: MEMPROF_OPTIONS="log_suffix=.a, log_suffix='.b c'" ./program && ls memprof.profraw.*".b c"
// RUN: printf '\xef\xbb\xbf# Ours\r\n\r\nLog_Path = "made/%%%%%%%%/%%%%p"\r\nlog_exe_name=TRUE\r\n' > program.options
// RUN: MEMPROF_OPTIONS=include=%%b.options:include_if_exists=none ./program
// RUN: ls made/%%/*.program.*.own
// RUN: HOME=$PWD/home TMPDIR=inner MEMPROF_OPTIONS=log_path=%%H/%%t/x ./program && ls home/inner/x.*
// RUN: MEMPROF_OPTIONS=dump_at_exit=0:log_path=never ./program && not ls never.*
//
// RUN: fails() { MEMPROF_OPTIONS=$1 %status 1 ./program 2>&1 | tee said | grep -F -- "$2" && not grep ran said; }
// RUN: fails print_text=2 "bool option print_text in MEMPROF_OPTIONS: '2'"
// RUN: fails malloc_context_size=256 "malloc_context_size in MEMPROF_OPTIONS: '256'"
// RUN: fails raw_version=1 raw_version
// RUN: fails dump_signal=KILL dump_signal
// RUN: fails verbosity "expected '=' in MEMPROF_OPTIONS after 'verbosity'"
// RUN: fails "log_path='x" "unterminated string for log_path"
// RUN: fails include=none "Failed to read options from 'none'"
// RUN: echo include=loop > loop && fails include=loop "include itself"
// RUN: fails log_path=/dev/null/x "Can't create directory: /dev/null/"
// RUN: fails log_path=$(printf %%0300d 0) "too long a file name"
// RUN: MEMPROF_OPTIONS=verbose=1 ./program 2>&1 | grep "WARNING: unknown option 'verbose'"
// RUN: MEMPROF_OPTIONS=log_path=/dev/null/x:log_fallback_to_stderr=1:print_text=1 ./program 2>&1 \
// RUN:   | grep "Recorded MIBs"

#include "../Inputs/expect.h"

#include <sanitizer/memprof_interface.h>

static const char *volatile defaults = "log_suffix=.own";

// Instrumented, and it allocates, all before the runtime knows its options.
const char *__memprof_default_options(void) { return strdup(defaults); }

int main(void) { return puts("ran") < 0; }
