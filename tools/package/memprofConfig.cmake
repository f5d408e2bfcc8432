# find_package(memprof) defines two functions:
#
#   memprof_profile(TARGET... [READS_AND_WRITES])
#     builds targets for profiling.
#   memprof_use(TARGET... PROFILES PATH... [COLD_LIFETIME SECONDS] [COLD_DENSITY DENSITY] [BINARY FILE]
#               [INSTRUMENT] [TRUST_SAMPLES])
#     builds them with the hints of those profiles.

set(memprof_EXECUTABLE ${CMAKE_CURRENT_LIST_DIR}/../../../bin/memprof)

function(_memprof_add_flags targets)
  set(compiler ${CMAKE_CXX_COMPILER})
  if(NOT compiler)
    set(compiler ${CMAKE_C_COMPILER})
  endif()
  execute_process(COMMAND ${memprof_EXECUTABLE} flags ${ARGN} ${compiler} OUTPUT_VARIABLE flags
                  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  # The flags name files in memprof's cache. If those are deleted, the next build configures again,
  # which recreates them.
  string(REGEX MATCHALL "/[^ ]+" configurations "${flags}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${configurations})
  foreach(target IN LISTS targets)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:SHELL:${flags}>")
    target_link_options(${target} PUBLIC "SHELL:${flags}") # A library's users need the runtime.
  endforeach()
endfunction()

function(memprof_profile)
  cmake_parse_arguments(PARSE_ARGV 0 given READS_AND_WRITES "" "")
  set(options "")
  if(given_READS_AND_WRITES)
    set(options --reads-and-writes)
  endif()
  _memprof_add_flags("${given_UNPARSED_ARGUMENTS}" ${options})
endfunction()

function(memprof_use)
  cmake_parse_arguments(PARSE_ARGV 0 given "INSTRUMENT;TRUST_SAMPLES" "COLD_LIFETIME;COLD_DENSITY;BINARY" PROFILES)
  if(NOT given_PROFILES)
    message(FATAL_ERROR "memprof_use needs PROFILES")
  endif()
  set(options --use)
  if(given_TRUST_SAMPLES)
    list(APPEND options --trust-samples)
  endif()
  if(given_INSTRUMENT)
    list(APPEND options --instrument)
  endif()
  foreach(keyword COLD_LIFETIME COLD_DENSITY BINARY)
    string(REPLACE _ - flag ${keyword})
    string(TOLOWER ${flag} flag)
    if(DEFINED given_${keyword})
      list(APPEND options --${flag}=${given_${keyword}})
    endif()
  endforeach()
  _memprof_add_flags("${given_UNPARSED_ARGUMENTS}" ${options} ${given_PROFILES})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${given_PROFILES})
endfunction()
