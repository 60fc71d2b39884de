tilepp_add_library(ir SOURCES
  buffer.cpp
  effects.cpp
  error.cpp
  expr.cpp
  float_format.cpp
  layout.cpp
  rewrite.cpp
  scalar.cpp
  stmt.cpp
  target.cpp
  visit.cpp)
