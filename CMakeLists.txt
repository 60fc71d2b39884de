cmake_minimum_required(VERSION 3.25)
project(Tilepp VERSION 0.1.0 LANGUAGES C CXX)

option(TILEPP_BUILD_TESTS "Build the tests, samples and benchmarks" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/Targets.cmake)
find_package(fmt 9 REQUIRED)
include(cmake/Cuda.cmake)

add_subdirectory(ir)
add_subdirectory(dsl)
add_subdirectory(lower)
add_subdirectory(codegen)
add_subdirectory(sim)
add_subdirectory(runtime)

if(TILEPP_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  tilepp_set_test_environment()
  add_subdirectory(samples)
  add_subdirectory(tests)
endif()
