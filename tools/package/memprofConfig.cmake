# find_package(memprof) defines memprof_profile(TARGET...), which builds targets for profiling.

set(memprof_EXECUTABLE ${CMAKE_CURRENT_LIST_DIR}/../../../bin/memprof)

function(memprof_profile)
  set(compiler ${CMAKE_CXX_COMPILER})
  if(NOT compiler)
    set(compiler ${CMAKE_C_COMPILER})
  endif()
  execute_process(COMMAND ${memprof_EXECUTABLE} flags ${compiler} OUTPUT_VARIABLE flags
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  # If the cache is cleared, the next build configures again and so fills it.
  string(REPLACE "--config " "" configuration "${flags}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${configuration})
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:SHELL:${flags}>")
    target_link_options(${target} PUBLIC "SHELL:${flags}") # A library's users need the runtime.
  endforeach()
endfunction()
