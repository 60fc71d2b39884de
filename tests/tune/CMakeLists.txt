tilepp_add_library(scripted_gpu SOURCES scripted_gpu.cpp USES tilepp_sim)

tilepp_add_test(tune SOURCES checks_test.cpp timing_test.cpp USES tilepp::tilepp tilepp_scripted_gpu CUDA::toolkit)

# For the GPU kit's tests. It has a folder to itself, so that nothing else finds it.
add_library(scripted_libcuda SHARED scripted_libcuda.cpp)
tilepp_configure(scripted_libcuda)
target_link_libraries(scripted_libcuda PRIVATE tilepp_scripted_gpu)
target_link_options(scripted_libcuda PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(scripted_libcuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/libcuda)
