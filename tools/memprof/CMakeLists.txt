find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL glib-2.0>=2.72 jansson libdebuginfod libdw libelf
                  libevent liblzma libprotobuf-c libzstd ncursesw zlib)
find_library(LIBIBERTY iberty REQUIRED)
find_library(ZYDIS Zydis REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

add_custom_command(OUTPUT pprof.pb-c.c pprof.pb-c.h
                   COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/export
                           --c_out=${CMAKE_CURRENT_BINARY_DIR} pprof.proto
                   DEPENDS export/pprof.proto VERBATIM)

# The assembler embeds the page's sources.
file(GLOB page_sources CONFIGURE_DEPENDS export/page/*)
set_source_files_properties(export/html.c PROPERTIES OBJECT_DEPENDS "${page_sources}"
                            COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/export/page")

file(GLOB library_sources CONFIGURE_DEPENDS analysis/*.c attach/*.c divert/*.c export/*.c launch/*.c
     live/*.c profile/*.c serve/*.c support/*.c symbolize/*.c views/*.c)
add_library(memprof_tool STATIC ${library_sources} pprof.pb-c.c $<TARGET_OBJECTS:memprof_format>
            $<TARGET_OBJECTS:memprof_shared_with_tool>)
target_include_directories(memprof_tool PUBLIC .)
target_include_directories(memprof_tool SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(memprof_tool PUBLIC PkgConfig::LIBRARIES ${LIBIBERTY} ${ZYDIS} m)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(memprof ${command_sources})
target_link_libraries(memprof memprof_tool)
target_compile_definitions(memprof PRIVATE MEMPROF_VERSION="${PROJECT_VERSION}"
                                           MEMPROF_RUNTIME_DIR="${MEMPROF_RUNTIME_DIR}")
set_target_properties(memprof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS memprof DESTINATION bin)
