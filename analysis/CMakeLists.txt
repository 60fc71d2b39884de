tilepp_add_library(analysis SOURCES
  analyzer.cpp
  analyzing_rewriter.cpp
  contiguity.cpp
  coordinates.cpp
  induction.cpp
  interval.cpp
  invariance.cpp
  linear.cpp
  loop_writes.cpp
  outline.cpp
  ownership.cpp
  region.cpp
  simplify.cpp
  slope.cpp
  USES tilepp_ir)
