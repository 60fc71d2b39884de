add_library(sim_harness STATIC harness.cpp matrices.cpp)
tilepp_configure(sim_harness)
target_link_libraries(sim_harness PUBLIC tilepp_sim CUDA::nvrtc GTest::gmock ${CMAKE_DL_LIBS})
list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
target_compile_definitions(sim_harness PRIVATE TILEPP_CUDA_INCLUDE="${cuda_include}"
  TILEPP_NVRTC_BUILTINS="libnvrtc-builtins.so.${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}")

tilepp_add_test(sim
  SOURCES
    blackwell_test.cpp bulk_store_test.cpp cluster_test.cpp cooperative_test.cpp counter_test.cpp cub_block_test.cpp
    cuda_test.cpp dependent_launch_test.cpp driver_test.cpp instruction_test.cpp memory_check_test.cpp
    named_barrier_test.cpp progress_test.cpp proxy_test.cpp race_test.cpp rounding_test.cpp streams_test.cpp
    tensor_core_test.cpp
  USES sim_harness)

if(TARGET tilepp_cudart)
  target_sources(sim_test PRIVATE cudart_graph_test.cpp cudart_test.cpp)
  tilepp_add_simulated_cuda(sim_test device_programs.cu ARCH compute_90)
  add_subdirectory(peers)
endif()
