# Writes memprof.1, with each command's section taken from its own help.

execute_process(COMMAND ${TOOL} --version OUTPUT_VARIABLE VERSION OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${TOOL} --help OUTPUT_VARIABLE overview COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n  [a-z]+ +[A-Z]" rows "${overview}")
foreach(row IN LISTS rows)
  string(REGEX MATCH "[a-z]+" command "${row}")
  execute_process(COMMAND ${TOOL} ${command} --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "-" "\\-" help "${help}")
  string(APPEND COMMANDS ".SS ${command}\n.nf\n${help}.fi\n")
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/memprof.1.in memprof.1 @ONLY)
