# A project of its own, which uses an installed Tilepp. See docs/install.md.
cmake_minimum_required(VERSION 3.25)
project(Axpy CXX)

find_package(Tilepp 0.1 REQUIRED)
add_executable(axpy axpy.cpp)
target_link_libraries(axpy PRIVATE tilepp::tilepp)
