# The runtimes. A folder includes only those before it in this list; a test holds that.

add_library(memprof_format OBJECT format/extension_writer.c format/mem_info_block.c
            format/raw_writer.c format/sink.c)

# Sets `variable` to the files that match the patterns. The unit tests use these lists too.
function(memprof_sources variable)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} CACHE INTERNAL "")
endfunction()

set(arch arch/${MEMPROF_PROCESSOR})
memprof_sources(MEMPROF_SHARED_WITH_TOOL base/*.c os/*.c loader/*.c ledger/*.c resident/*.c
                protocol/*.c ${arch}/threads.c)
memprof_sources(MEMPROF_UNWIND unwind/*.c ${arch}/calls.c ${arch}/hint_marks.c)
memprof_sources(MEMPROF_SLAB_HEAP blocks/*shadow.c blocks/slab_*.c blocks/spans.c)
memprof_sources(MEMPROF_ADDRESS_TABLE blocks/*_table.c blocks/shared_records.c)
memprof_sources(MEMPROF_RECORDER recorder/*.c)
memprof_sources(MEMPROF_RUNTIME runtime/*.c ${arch}/dump_entry.c ${arch}/stack_switch.c)
memprof_sources(MEMPROF_INTERPOSE interpose/*.c)
list(FILTER MEMPROF_INTERPOSE EXCLUDE REGEX "/(hinted_new|new_tokens|operator_new_in_c)\\.c$")
# Its dlmopen() must end in a tail call.
set_source_files_properties(interpose/unseen_allocators.c PROPERTIES COMPILE_OPTIONS -O2)
memprof_sources(MEMPROF_LINKED interpose/linked/*.c)
list(FILTER MEMPROF_LINKED EXCLUDE REGEX "/preinit\\.c$")
memprof_sources(MEMPROF_TRACKING interpose/preload/isolation.c
                interpose/preload/mismatches.c interpose/preload/own_calls.c
                interpose/preload/rounding.c interpose/preload/sampling_switch.c
                interpose/preload/tracking.c)
memprof_sources(MEMPROF_PRELOAD interpose/preload/built_in.c interpose/preload/entry.c
                interpose/preload/malloc_family.c)
memprof_sources(MEMPROF_DETOUR interpose/detour/*.c ${arch}/keeping_registers.c)

# -fno-plt, because lazy binding needs more stack than a signal handler may have.
add_compile_options(-fno-strict-aliasing -fno-plt -fasynchronous-unwind-tables -fno-lto
                    -U_FORTIFY_SOURCE $<$<COMPILE_LANGUAGE:C>:-fvisibility=hidden>)
# Joining two fresh words into a vector makes the processor wait until both stores are done.
add_compile_options(-fno-tree-slp-vectorize ${MEMPROF_ARCH_OPTIONS})
# Before glibc 2.34, threads are a library of their own.
link_libraries(-pthread)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set_target_properties(memprof_format PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                C_VISIBILITY_PRESET hidden)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${MEMPROF_RUNTIME_BUILD_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${MEMPROF_RUNTIME_BUILD_DIR})

add_library(memprof_shared_with_tool OBJECT ${MEMPROF_SHARED_WITH_TOOL})
add_library(memprof_core OBJECT ${MEMPROF_UNWIND} ${MEMPROF_RECORDER} ${MEMPROF_RUNTIME})
# The assembler embeds the scan program.
set(scan_program ${PROJECT_BINARY_DIR}/scan/memprof-scan)
set_source_files_properties(runtime/scan_program.c PROPERTIES OBJECT_DEPENDS ${scan_program}
                            COMPILE_DEFINITIONS MP_SCAN_PROGRAM="${scan_program}")
add_dependencies(memprof_core memprof_scan)
add_library(memprof_interposers OBJECT ${MEMPROF_INTERPOSE})
add_library(memprof_tracking OBJECT ${MEMPROF_ADDRESS_TABLE} ${MEMPROF_TRACKING})
add_library(memprof_linked OBJECT ${MEMPROF_SLAB_HEAP} ${MEMPROF_LINKED})
add_library(memprof_operators OBJECT interpose/hinted_new.c interpose/operator_new_in_c.c)
set(core_objects $<TARGET_OBJECTS:memprof_format> $<TARGET_OBJECTS:memprof_shared_with_tool>
                 $<TARGET_OBJECTS:memprof_core> $<TARGET_OBJECTS:memprof_interposers>)

# The archive is one object whose internal names are local, so they cannot clash with a program's.
# It names no source files, so that the tool does not take them for uninstrumented parts of one.
set(whole ${CMAKE_CURRENT_BINARY_DIR}/memprof.o)
add_custom_command(
  OUTPUT ${whole}
  COMMAND ${CMAKE_LINKER} -r -o ${whole} ${core_objects}
          $<TARGET_OBJECTS:memprof_linked>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --localize-symbol=mp_* --strip-symbol=*.c ${whole}
  DEPENDS memprof_format memprof_shared_with_tool memprof_core memprof_interposers memprof_linked
          ${core_objects}
          $<TARGET_OBJECTS:memprof_linked>
  COMMAND_EXPAND_LISTS VERBATIM)

# Clang looks for these names. Beside each archive it wants the list of symbols to export.
function(memprof_archive name)
  add_library(${name} STATIC ${ARGN})
  string(REPLACE "memprof_runtime" "memprof" stem ${name})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME clang_rt.${stem}-${MEMPROF_PROCESSOR})
  add_custom_command(
    TARGET ${name} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -DREADELF=${CMAKE_READELF} -DARCHIVE=$<TARGET_FILE:${name}> -P
            ${CMAKE_CURRENT_SOURCE_DIR}/list_exports.cmake
    VERBATIM)
  install(FILES $<TARGET_FILE:${name}> $<TARGET_FILE:${name}>.syms
          DESTINATION ${MEMPROF_RUNTIME_DIR})
endfunction()

memprof_archive(memprof_runtime ${whole} interpose/linked/preinit.c)
memprof_archive(memprof_runtime_cxx interpose/hinted_new.c interpose/new_tokens.c interpose/operator_new.cc)

add_library(memprof_preinit STATIC interpose/linked/preinit.c)
set_target_properties(memprof_preinit PROPERTIES OUTPUT_NAME clang_rt.memprof-preinit-${MEMPROF_PROCESSOR})

# Without a soname, a program records the full path of this library and can never pick up LLVM's.
add_library(memprof_shared SHARED ${core_objects} $<TARGET_OBJECTS:memprof_linked>
            $<TARGET_OBJECTS:memprof_operators> interpose/new_tokens.c)
set_target_properties(memprof_shared PROPERTIES OUTPUT_NAME clang_rt.memprof-${MEMPROF_PROCESSOR} NO_SONAME ON)
target_link_options(memprof_shared PRIVATE LINKER:-z,defs,-z,now,-z,nodelete)

add_library(memprof_preload SHARED ${core_objects} $<TARGET_OBJECTS:memprof_tracking>
            ${MEMPROF_PRELOAD} ${MEMPROF_DETOUR} $<TARGET_OBJECTS:memprof_operators>)
set_target_properties(memprof_preload PROPERTIES OUTPUT_NAME memprof)
target_link_options(memprof_preload PRIVATE LINKER:-z,defs,-z,now,-z,nodelete,-z,initfirst)

# It exports nothing, and does nothing as it is loaded or at exit. The tool calls its entry point.
# Its threads' variables are not thread-local storage, so what has any is compiled again, and the
# linker leaves out what attaching does not reach.
set(attached_runtime ${MEMPROF_RUNTIME})
list(FILTER attached_runtime EXCLUDE REGEX "/exit_handlers\\.c$")
add_library(memprof_attached MODULE $<TARGET_OBJECTS:memprof_format>
            $<TARGET_OBJECTS:memprof_shared_with_tool> ${MEMPROF_UNWIND} ${MEMPROF_RECORDER}
            ${attached_runtime} ${MEMPROF_ADDRESS_TABLE} ${MEMPROF_TRACKING}
            ${MEMPROF_DETOUR} interpose/attached/entry.c interpose/attached/mapping_hooks.c
            interpose/attached/thread_table.c)
add_dependencies(memprof_attached memprof_scan)
target_compile_options(memprof_attached PRIVATE -ffunction-sections -fdata-sections)
set_target_properties(memprof_attached PROPERTIES OUTPUT_NAME memprof-attached)
target_compile_definitions(memprof_attached PRIVATE MP_IS_ATTACHED)
target_link_options(memprof_attached PRIVATE
                    LINKER:-z,defs,-z,now,-z,relro,-z,nodelete,--build-id,--gc-sections,-e,mp_attached_entry)

# It is for production, and shares nothing with the rest.
add_library(memprof_hints STATIC hints/jemalloc_heap.c hints/operators.c hints/range.c
            hints/span_heap.c)
set_target_properties(memprof_hints PROPERTIES OUTPUT_NAME memprof-hints)

install(TARGETS memprof_hints memprof_preinit memprof_shared memprof_preload memprof_attached
        DESTINATION ${MEMPROF_RUNTIME_DIR})
