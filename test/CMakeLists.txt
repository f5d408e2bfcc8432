# Each lit test is a test here too. Nothing is looked for until they run, so a missing tool fails
# the tests that need it and never the build.

set(MEMPROF_TEST_LLVM 22 CACHE STRING "The version of clang and lit that the tests use")

file(GLOB_RECURSE tests FOLLOW_SYMLINKS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     *.c *.cc *.test)
list(FILTER tests EXCLUDE REGEX "(^|/)Inputs/|^conda/|^support/")
if(NOT MEMPROF_PROCESSOR STREQUAL aarch64)
  list(FILTER tests EXCLUDE REGEX ^aarch64/)
endif()
foreach(test IN LISTS tests)
  add_test(NAME ${test}
           COMMAND /usr/bin/python3 /usr/lib/llvm-${MEMPROF_TEST_LLVM}/bin/lit --verbose
                   --param llvm=${MEMPROF_TEST_LLVM} --param build=${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${test})
  set_tests_properties(${test} PROPERTIES TIMEOUT 1500 LABELS lit)
endforeach()

# These start first, and tools/dev/test runs them on one of its two builds.
set_tests_properties(
  project/aarch64.test linked/googletest.test llvm/real-programs.test service/unharmed.test
  tool/dhat.test tool/debug-layouts.test tool/valgrind.test flags/build-systems.test project/install.test
  preload/shipped-programs.test project/guides.test project/compare-suites.test tool/html.test
  tool/html-views.test
  PROPERTIES LABELS slow COST 1000)
