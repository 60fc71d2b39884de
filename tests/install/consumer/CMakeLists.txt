# A project that uses Tilepp: from an installation, or from the git repository TILEPP_REPOSITORY.
cmake_minimum_required(VERSION 3.25)
project(Consumer CXX)

if(TILEPP_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(Tilepp GIT_REPOSITORY ${TILEPP_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(Tilepp)
else()
  find_package(Tilepp 0.1 REQUIRED)
endif()

add_executable(embedded embedded.cpp)
target_link_libraries(embedded PRIVATE tilepp::tilepp)

# The simulator reads only PTX that is not compressed.
tilepp_add_kernels(kernels SOURCES scan.cpp ARCHS sm_80 KERNELS "row_cumsum<hidden>" NVCC_FLAGS --no-compress)
target_include_directories(kernels PUBLIC settings)
target_compile_definitions(kernels PRIVATE THREADS=64)

add_executable(exported exported.cpp)
target_link_libraries(exported PRIVATE kernels ${SIMULATED_CUDA_RUNTIME})
