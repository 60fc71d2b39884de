tilepp_add_test(sim
  SOURCES
    counter_test.cpp cub_block_test.cpp cuda_test.cpp driver_test.cpp harness.cpp instruction_test.cpp
    memory_check_test.cpp progress_test.cpp race_test.cpp
  USES tilepp_sim CUDA::nvrtc)
list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
target_compile_definitions(sim_test PRIVATE TILEPP_CUDA_INCLUDE="${cuda_include}")

if(TARGET tilepp_cudart)
  target_sources(sim_test PRIVATE cudart_test.cpp)
  tilepp_add_simulated_cuda(sim_test device_programs.cu ARCH compute_90)
endif()
