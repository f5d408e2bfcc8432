add_compile_options(-g -O1 -fsanitize=thread)
# Each block store defines mp_store_place(), and these tests link both stores.
list(FILTER MEMPROF_ADDRESS_TABLE EXCLUDE REGEX "/place_of_table\\.c$")
memprof_tested_library(tested_protocols OBJECT ${format_sources} ${MEMPROF_SHARED_WITH_TOOL}
                       ${MEMPROF_UNWIND} ${MEMPROF_SLAB_HEAP} ${MEMPROF_ADDRESS_TABLE} ${MEMPROF_RECORDER})
add_executable(ordering_tests protocols_test.cc)
target_link_options(ordering_tests PRIVATE -fsanitize=thread LINKER:--wrap=mp_process_address_bits)
target_link_libraries(ordering_tests tested_protocols GTest::gmock GTest::gtest_main)
gtest_discover_tests(ordering_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit)
