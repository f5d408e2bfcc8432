# Each lit test is a test here too. Nothing is looked for until they run, so a missing tool fails
# the tests that need it and never the build.

file(GLOB_RECURSE tests FOLLOW_SYMLINKS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     *.c *.cc *.test)
list(FILTER tests EXCLUDE REGEX "(^|/)Inputs/")
foreach(test IN LISTS tests)
  add_test(NAME ${test}
           COMMAND /usr/bin/python3 /usr/lib/llvm-22/bin/lit --verbose --param
                   build=${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${test})
  set_tests_properties(${test} PROPERTIES TIMEOUT 1500 LABELS lit)
endforeach()
set_tests_properties(linked/googletest.test PROPERTIES LABELS slow COST 1000)
