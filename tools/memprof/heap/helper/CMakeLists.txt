# The scan program, which the runtimes embed. It is built even without the tool. It has no libc, and
# the linker leaves out what it does not call.

set(lib ${PROJECT_SOURCE_DIR}/lib)
set(tool ${PROJECT_SOURCE_DIR}/tools/memprof)
set(scanner edges graph losses memory nodes recorded retention root_names roots scan spill steps
    store_reader)
list(TRANSFORM scanner REPLACE .+ ${tool}/heap/\\0.c)
list(APPEND scanner ${tool}/support/headroom.c)
set(MEMPROF_SCANNER ${scanner} CACHE INTERNAL "")
set(shared ${MEMPROF_SHARED_WITH_TOOL})
list(FILTER shared EXCLUDE REGEX "/os/(mapping|system_call)\\.c$|/protocol/")

add_library(memprof_scan_parts STATIC ${scanner} ${shared} ${tool}/image/image.c
            ${tool}/image/proc_files.c ${lib}/format/sink.c ${MEMPROF_ARCH_DIR}/stack_switch.c)
set_target_properties(memprof_scan_parts PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(memprof_scan_parts PUBLIC ${tool})
target_compile_options(memprof_scan_parts PUBLIC -ffunction-sections -fdata-sections -fno-lto
                       -fno-strict-aliasing -fno-stack-protector -fno-sanitize=all -U_FORTIFY_SOURCE
                       -fno-asynchronous-unwind-tables -fno-builtin-strlen -O2)

add_executable(memprof_scan main.c freestanding.c)
target_link_libraries(memprof_scan memprof_scan_parts)
target_link_options(memprof_scan PRIVATE -static -nostdlib -fno-sanitize=all -s
                    LINKER:--gc-sections,-e,scan_program_entry)
set_target_properties(memprof_scan PROPERTIES OUTPUT_NAME memprof-scan
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/scan)
