# What the commands that test on other systems share. They run in the top folder.

systems=$PWD/build-systems
mkdir -p "$systems"

# The tests of the runtimes that need only compilers, Python and other allocators.
# shellcheck disable=SC2034
runtime_tests=(
  process preload/{process,own-operators.test,sampled-figures.c,sampling.c,unseen-free.c}
  linked/{errors.c,exact-counts.c,interface.cc,libc-accesses.c,memory.c} hints/{attached,library}.test
  service/{attach,built-in,unharmed}.test tool/released-formats.test
)

# Leaves out what CMake and Ninja say of steps that have gone well.
quietly() { "$@" | { grep -vE '^(-- |\[[0-9]+/[0-9]+\] |ninja: (no work|Entering))' || true; }; }
