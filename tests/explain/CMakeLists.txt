tilepp_add_test(explain SOURCES facts_test.cpp page_test.cpp USES tilepp::tilepp)
target_compile_definitions(explain_test PRIVATE
  TILEPP_SOURCE_DIR="${Tilepp_SOURCE_DIR}" TILEPP_BINARY_DIR="${Tilepp_BINARY_DIR}")
