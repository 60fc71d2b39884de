tilepp_add_library(tune
  SOURCES
    compare.cpp
    gemm.cpp
    judge.cpp
    memory.cpp
    race.cpp
    report.cpp
    threads.cpp
    tune.cpp
    workspace.cpp
  USES tilepp_runtime)
target_link_libraries(tilepp_tune PRIVATE CUDA::toolkit)
