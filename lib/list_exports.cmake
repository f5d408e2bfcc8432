# Writes ARCHIVE.syms: a linker's dynamic list of the public symbols that ARCHIVE defines.

set(ENV{LC_ALL} C)
execute_process(COMMAND ${READELF} --symbols --wide ${ARCHIVE} OUTPUT_VARIABLE table RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${READELF} failed on ${ARCHIVE}")
endif()
string(REGEX MATCHALL "(GLOBAL|WEAK) +DEFAULT +[0-9]+ +[A-Za-z0-9_]+" rows "${table}")
list(TRANSFORM rows REPLACE ".* (.*)" "  \\1")
list(FILTER rows EXCLUDE REGEX "^  _ZT") # Type information that the compiler copied in.
list(SORT rows)
list(JOIN rows ";\n" names)
file(WRITE ${ARCHIVE}.syms "{\n${names};\n};\n")
