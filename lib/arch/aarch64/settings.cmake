set(MEMPROF_DECODER "")

# A program keeps its protection only if everything that is linked into it has that too.
set(MEMPROF_ARCH_OPTIONS -mbranch-protection=standard)
