tilepp_add_test(docs SOURCES cub_test.cpp examples_test.cpp USES tilepp::tilepp)

# Debian's Python has the NumPy that scripts/setup installs.
find_program(TILEPP_DOCS_PYTHON python3 HINTS /usr/bin REQUIRED)

add_test(NAME docs.text COMMAND ${TILEPP_DOCS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_text.py)
set_tests_properties(docs.text PROPERTIES LABELS docs)

if(TILEPP_BUILD_COMMAND)
  add_test(NAME docs.commands
    COMMAND ${TILEPP_DOCS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_commands.py ${Tilepp_BINARY_DIR})
  set_tests_properties(docs.commands PROPERTIES LABELS docs TIMEOUT 600)
endif()
