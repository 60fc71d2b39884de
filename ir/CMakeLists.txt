tilepp_add_library(ir SOURCES
  buffer.cpp
  effects.cpp
  error.cpp
  expr.cpp
  layout.cpp
  rewrite.cpp
  stmt.cpp
  target.cpp
  visit.cpp)
