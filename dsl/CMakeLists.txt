tilepp_add_library(dsl
  SOURCES
    arithmetic.cpp
    bindings.cpp
    builder.cpp
    control.cpp
    escapes.cpp
    gemm.cpp
    handles.cpp
    messages.cpp
    operations.cpp
    regions.cpp
    scans.cpp
    trace.cpp
    uses.cpp
    values.cpp
    views.cpp
  USES tilepp_ir)
