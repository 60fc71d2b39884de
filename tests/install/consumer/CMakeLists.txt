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

tilepp_add_kernels(kernels SOURCES scan.cpp ARCHS sm_80 KERNELS "row_cumsum<hidden>" SIMULATED)
target_include_directories(kernels PUBLIC settings)
target_compile_definitions(kernels PRIVATE THREADS=64)

add_executable(exported exported.cpp)
target_link_libraries(exported PRIVATE kernels)

tilepp_add_programs(programs HEADERS scan_program.h ARCHS sm_80 PROGRAMS "row_cumsum=scan_program(hidden)" NAME scan SIMULATED)
target_include_directories(programs PUBLIC settings)
target_compile_definitions(programs PRIVATE THREADS=64)

add_executable(exported_program exported.cpp)
target_link_libraries(exported_program PRIVATE programs)
set_target_properties(programs exported_program PROPERTIES EXCLUDE_FROM_ALL ON)
