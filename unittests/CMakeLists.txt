find_package(GTest CONFIG)
if(NOT GTest_FOUND)
  add_test(NAME googletest-is-installed COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()
include(GoogleTest)

include_directories(. ${PROJECT_SOURCE_DIR}/tools/memprof)
add_compile_options(-fno-strict-aliasing -Wno-missing-field-initializers)

# The code under test is compiled again here, so that it can have sanitizers. Linters see it once.
function(memprof_tested_library name kind)
  add_library(${name} ${kind} ${ARGN})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

file(GLOB format_sources ${PROJECT_SOURCE_DIR}/lib/format/*.c)
option(MEMPROF_SANITIZE "Build the unit tests with sanitizers, and the fuzzers; needs clang" OFF)
if(MEMPROF_SANITIZE)
  add_subdirectory(ordering)
  add_compile_options(-g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
                      -fno-sanitize=function)
  add_link_options(-fsanitize=address,undefined)
endif()

memprof_tested_library(tested_common STATIC ${format_sources} ${MEMPROF_SHARED_WITH_TOOL}
                       ${MEMPROF_UNWIND} ${PROJECT_SOURCE_DIR}/lib/runtime/options.c)
target_link_libraries(tested_common -pthread ${CMAKE_DL_LIBS})
# A sanitizer would take the stack reads of a remembered walk for mistakes.
set_source_files_properties(unwind/remembered_test.cc ${PROJECT_SOURCE_DIR}/lib/unwind/remembered.c
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)

function(memprof_unit_tests name library)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} ${library} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit)
endfunction()

memprof_unit_tests(common_tests tested_common format/*.cc base/*.cc os/*.cc loader/*.cc
                   ledger/*.cc resident/*.cc unwind/*.cc)
memprof_tested_library(tested_heap OBJECT ${MEMPROF_SLAB_HEAP})
memprof_unit_tests(heap_tests "tested_heap;tested_common" blocks/s*.cc)
memprof_tested_library(tested_table OBJECT ${MEMPROF_ADDRESS_TABLE} ${MEMPROF_RECORDER})
memprof_unit_tests(table_tests "tested_table;tested_common" blocks/*_table_test.cc recorder/*.cc)

memprof_tested_library(tested_scan STATIC ${MEMPROF_SCANNER}
                       ${PROJECT_SOURCE_DIR}/tools/memprof/image/image.c)
target_link_libraries(tested_scan tested_common)
memprof_unit_tests(scan_tests tested_scan heap/*.cc)

if(NOT MEMPROF_TOOL)
  return()
endif()
set(tool_patterns support/*.c profile/*.c symbolize/*.c collect/shared_ledger.c analysis/*.c
    analysis/*/*.c heap/allocators/*.c image/cache.c image/core*.c image/image.c image/stored.c)
list(TRANSFORM tool_patterns PREPEND ${PROJECT_SOURCE_DIR}/tools/memprof/)
file(GLOB tool_sources CONFIGURE_DEPENDS ${tool_patterns})
memprof_tested_library(tested_tool STATIC ${tool_sources})
target_link_libraries(tested_tool tested_common PkgConfig::LIBRARIES ${iberty_LIBRARY})
memprof_unit_tests(tool_tests tested_tool tool/*.cc)

# Each runs briefly as a test. tools/dev/fuzz runs them for longer.
if(MEMPROF_SANITIZE)
  set(runs_of_ledger -runs=10000)
  set(runs_of_scan -runs=1000)
  set(runs_of_rss_sample -runs=10000)
  set(runs_of_walkers -runs=200 -max_len=33)
  set(seeds_of_reader ${PROJECT_SOURCE_DIR}/test/tool/Inputs)
  set(runs_of_core -runs=10000 -malloc_limit_mb=160) # zstd takes a window of up to 128 MiB.
  set(seeds_of_core ${PROJECT_SOURCE_DIR}/test/image/Inputs/cores)
  foreach(parser budget core eh_frame ledger options package_index perf_map reader rss_sample sandbox scan
          suppressions walkers)
    add_executable(fuzz_${parser} fuzz/${parser}.c)
    target_link_libraries(fuzz_${parser} tested_tool tested_scan -fsanitize=fuzzer)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus/${parser})
    add_test(NAME fuzz/${parser}
             COMMAND fuzz_${parser} -seed=1 -verbosity=0 -runs=100000 -timeout=10 -malloc_limit_mb=64
                     ${runs_of_${parser}} -dict=${CMAKE_CURRENT_SOURCE_DIR}/fuzz/words.dict
                     corpus/${parser} ${seeds_of_${parser}})
    set_tests_properties(fuzz/${parser} PROPERTIES LABELS unit)
  endforeach()
endif()
