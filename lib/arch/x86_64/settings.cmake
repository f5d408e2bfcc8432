# The library with which the tool decodes instructions.
set(MEMPROF_DECODER Zydis)

# For the runtimes. Many of Intel's processors decode a jump anew each time if it crosses such a
# boundary.
set(MEMPROF_ARCH_OPTIONS
    $<$<COMPILE_LANG_AND_ID:C,GNU>:-Wa$<COMMA>-mbranches-within-32B-boundaries>
    $<$<COMPILE_LANG_AND_ID:C,Clang>:-mbranches-within-32B-boundaries>)
