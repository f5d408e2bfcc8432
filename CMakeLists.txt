cmake_minimum_required(VERSION 3.22)
project(memprof-rt VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Exact, fast heap profiler for C and C++")

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(FATAL_ERROR "memprof-rt supports Linux on x86-64")
endif()

option(BUILD_TESTING "Build the tests, which ctest runs" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The tool finds the runtimes relative to itself, so the build tree has the layout of a prefix.
set(MEMPROF_RUNTIME_DIR lib/memprof)
set(MEMPROF_RUNTIME_BUILD_DIR ${PROJECT_BINARY_DIR}/${MEMPROF_RUNTIME_DIR})

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow)
include_directories(include lib)

add_subdirectory(lib)
add_subdirectory(tools/memprof)
add_subdirectory(tools/package)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(unittests)
  add_subdirectory(test)
endif()
