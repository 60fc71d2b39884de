tilepp_add_test(runtime
  SOURCES
    arguments_test.cpp
    compiler_test.cpp
    driver_test.cpp
    escapes_test.cpp
    host_test.cpp
    tensor_test.cpp
    threads_test.cpp
  USES tilepp::tilepp CUDA::toolkit)
