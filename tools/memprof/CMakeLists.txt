# All that is missing is named at once.
find_package(PkgConfig)
set(modules glib-2.0>=2.72 jansson libdebuginfod libdeflate libdw libelf libevent liblzma libprotobuf-c libzstd
            ncursesw zlib)
set(missing "")
foreach(module IN LISTS modules)
  string(MAKE_C_IDENTIFIER ${module} name)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} QUIET ${module})
  endif()
  if(NOT ${name}_FOUND)
    list(APPEND missing ${module})
  endif()
endforeach()
foreach(library iberty ${MEMPROF_DECODER})
  find_library(${library}_LIBRARY ${library})
  if(NOT ${library}_LIBRARY)
    list(APPEND missing lib${library})
  endif()
endforeach()
find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
  list(APPEND missing protoc-c)
endif()
if(NOT PKG_CONFIG_FOUND)
  list(PREPEND missing pkg-config)
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "The memprof tool needs these, with their headers: ${missing}. Install them, "
                      "or build only the runtimes with -DMEMPROF_TOOL=OFF.")
endif()
pkg_check_modules(LIBRARIES REQUIRED QUIET IMPORTED_TARGET GLOBAL ${modules})

add_custom_command(OUTPUT pprof.pb-c.c pprof.pb-c.h
                   COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/export
                           --c_out=${CMAKE_CURRENT_BINARY_DIR} pprof.proto
                   DEPENDS export/pprof.proto VERBATIM)

# The assembler embeds the sources of the HTML report.
file(GLOB html_sources CONFIGURE_DEPENDS export/html/*)
set_source_files_properties(export/html.c PROPERTIES OBJECT_DEPENDS "${html_sources}"
                            COMPILE_DEFINITIONS HTML_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/export/html")

file(GLOB library_sources CONFIGURE_DEPENDS analysis/*.c analysis/*/*.c
     arch/${MEMPROF_PROCESSOR}/*.c attach/*.c collect/*.c detour/*.c export/*.c heap/*.c heap/allocators/*.c
     hints/*.c image/*.c inspect/*.c launch/*.c profile/*.c serve/*.c support/*.c symbolize/*.c types/*.c
     typing/*.c views/*.c waste/*.c)
add_library(memprof_tool STATIC ${library_sources} pprof.pb-c.c $<TARGET_OBJECTS:memprof_format>
            $<TARGET_OBJECTS:memprof_shared_with_tool>)
target_include_directories(memprof_tool PUBLIC .)
target_include_directories(memprof_tool SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(memprof_tool PUBLIC PkgConfig::LIBRARIES ${iberty_LIBRARY} ${${MEMPROF_DECODER}_LIBRARY} m
                      ${CMAKE_DL_LIBS})

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(memprof ${command_sources})
target_link_libraries(memprof memprof_tool)
# Only the header of libdebuginfod is used at build time.
target_link_options(memprof PRIVATE LINKER:--as-needed)
target_compile_definitions(memprof PRIVATE MEMPROF_VERSION="${PROJECT_VERSION}")
set_target_properties(memprof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS memprof DESTINATION bin)

if(BUILD_TESTING)
  foreach(driver read_image walk_heap write_inspection)
    add_executable(${driver} ${PROJECT_SOURCE_DIR}/test/support/${driver}.c)
    target_link_libraries(${driver} memprof_tool)
    set_target_properties(${driver} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  endforeach()
endif()
