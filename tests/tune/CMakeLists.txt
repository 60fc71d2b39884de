tilepp_add_test(tune
  SOURCES
    checks_test.cpp
    scripted_gpu.cpp
    timing_test.cpp
  USES tilepp::tilepp CUDA::toolkit)
