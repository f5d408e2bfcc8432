# What is installed besides the runtimes and the tool, and the Debian package.

install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/memprof)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/memprof)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME memprof)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(memprofConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES memprofConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/memprofConfigVersion.cmake
        DESTINATION lib/cmake/memprof)

if(CMAKE_CROSSCOMPILING)
  message(STATUS "Leaving out the man page, which the tool itself writes")
else()
  add_custom_command(OUTPUT memprof.1
                     COMMAND ${CMAKE_COMMAND} -DTOOL=$<TARGET_FILE:memprof> -P
                             ${CMAKE_CURRENT_SOURCE_DIR}/write_manual.cmake
                     DEPENDS memprof memprof.1.in write_manual.cmake VERBATIM)
  add_custom_target(memprof_manual ALL DEPENDS memprof.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/memprof.1 DESTINATION share/man/man1)
endif()

set(CPACK_PACKAGE_CONTACT "The memprof-rt maintainers")
set(CPACK_PACKAGE_DESCRIPTION
    "The memprof tool, which profiles, inspects and gates the memory of programs as they are,\nits runtimes and headers, and a runtime for clang -fmemory-profile.")
set(CPACK_GENERATOR DEB)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "clang (>= 1:14), llvm, libc6-dbg")
include(CPack)
