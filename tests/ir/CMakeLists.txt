tilepp_add_test(ir SOURCES equality_test.cpp interpreter_test.cpp printer_test.cpp scalar_test.cpp verifier_test.cpp
  USES tilepp_ir)
