# A project with CUDA sources, strict warnings, and an fmt of its own.
cmake_minimum_required(VERSION 3.25)
project(Demanding CXX CUDA)

# Like a real fmt 10, this one has none of another version's symbols.
find_package(fmt 10 REQUIRED PATHS ${CMAKE_CURRENT_SOURCE_DIR}/fmt NO_DEFAULT_PATH)
find_package(Tilepp 0.1 REQUIRED)

set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>" "$<$<COMPILE_LANGUAGE:CUDA>:SHELL:-Xcompiler -Wall -Xcompiler -Wextra>")

configure_file(../consumer/embedded.cpp embedded.cu COPYONLY)
add_executable(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded.cu)
target_link_libraries(embedded PRIVATE tilepp::tilepp fmt::fmt)
add_library(options OBJECT options.cpp annotated_options.cpp)
target_link_libraries(options PRIVATE tilepp::tilepp)

# The simulator is an sm_90a, so it can run this only through the PTX that an export has for other GPUs.
tilepp_add_kernels(kernels SOURCES ../consumer/scan.cpp ARCHS sm_100a KERNELS "row_cumsum<hidden>" SIMULATED)
target_include_directories(kernels PUBLIC ../consumer/settings)
target_compile_definitions(kernels PRIVATE THREADS=64)
add_executable(exported ../consumer/exported.cpp)
target_link_libraries(exported PRIVATE kernels)
