tilepp_add_library(codegen SOURCES
  atomics.cpp
  cuda.cpp
  expression.cpp
  helpers.cpp
  names.cpp
  USES tilepp_ir)
