# What the commands that test on other systems share. They run in the top folder.

systems=$PWD/build-systems
mkdir -p "$systems"

# The tests of the runtimes that need only compilers, Python and jemalloc.
# shellcheck disable=SC2034
runtime_tests=(
  process preload/process preload/{own-operators.test,sampled-figures.c,sampling.c,unseen-free.c}
  linked/{errors.c,exact-counts.c,interface.cc,libc-accesses.c,memory.c,reads-and-writes.test}
  llvm/inlined.c hints/{attached,library}.test
  service/{attach,unharmed}.test tool/released-formats.test
)
