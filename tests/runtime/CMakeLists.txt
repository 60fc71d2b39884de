tilepp_add_test(runtime
  SOURCES
    allocator_test.cpp
    arguments_test.cpp
    compiler_test.cpp
    dependent_launch_test.cpp
    driver_test.cpp
    escapes_test.cpp
    host_test.cpp
    interop_test.cpp
    prepare_test.cpp
    row_samples_test.cpp
    streams_test.cpp
    tensor_test.cpp
    threads_test.cpp
    transfers_test.cpp
  USES tilepp::tilepp CUDA::toolkit)
# CUDA 13 moved libcu++ and Thrust into a folder of their own.
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_folders)
target_include_directories(runtime_test SYSTEM PRIVATE ${cccl_folders})

# Linking the stub makes it the libcuda.so.1 that the runtime loads. It has a folder to itself, so that nothing else does.
add_library(stub_libraries SHARED stub_libraries.cpp)
tilepp_configure(stub_libraries)
target_link_libraries(stub_libraries PRIVATE CUDA::toolkit)
set_target_properties(stub_libraries PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stub)
tilepp_add_test(libraries SOURCES libraries_test.cpp USES stub_libraries tilepp::tilepp CUDA::toolkit)

add_test(NAME setup.toolkit COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-setup)
