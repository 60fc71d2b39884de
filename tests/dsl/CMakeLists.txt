tilepp_add_test(dsl SOURCES errors_test.cpp statements_test.cpp support.cpp values_test.cpp USES tilepp_dsl)
