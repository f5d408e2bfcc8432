cmake_minimum_required(VERSION 3.18...3.31)
project(memprof-rt VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Exact, fast heap profiler for C and C++")

string(REPLACE arm64 aarch64 MEMPROF_PROCESSOR "${CMAKE_SYSTEM_PROCESSOR}")
set(MEMPROF_ARCH_DIR ${PROJECT_SOURCE_DIR}/lib/arch/${MEMPROF_PROCESSOR})
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT EXISTS ${MEMPROF_ARCH_DIR}/processor.h)
  message(FATAL_ERROR "memprof-rt supports Linux on x86_64 and aarch64, and not "
                      "${CMAKE_SYSTEM_NAME} on '${CMAKE_SYSTEM_PROCESSOR}'")
endif()
include(${MEMPROF_ARCH_DIR}/settings.cmake)

option(MEMPROF_TOOL "Build the memprof tool, and not only the runtimes" ON)
option(BUILD_TESTING "Build the tests, which ctest runs" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The tool finds the runtimes relative to itself, so the build tree has the layout of a prefix.
# Runtimes for another processor go into a folder of their own, where this machine's tool looks.
set(MEMPROF_RUNTIME_DIR lib/memprof)
if(NOT MEMPROF_TOOL AND NOT MEMPROF_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  string(APPEND MEMPROF_RUNTIME_DIR /${MEMPROF_PROCESSOR})
endif()
set(MEMPROF_RUNTIME_BUILD_DIR ${PROJECT_BINARY_DIR}/${MEMPROF_RUNTIME_DIR})

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow)
include_directories(include lib)

add_subdirectory(lib)
add_subdirectory(tools/memprof/heap/helper)
install(DIRECTORY include/memprof DESTINATION include)
if(MEMPROF_TOOL)
  add_subdirectory(tools/memprof)
  add_subdirectory(tools/package)
else()
  message(STATUS "Building only the runtimes, and not the memprof tool")
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(unittests)
  add_subdirectory(test)
endif()
