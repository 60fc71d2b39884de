find_package(Threads REQUIRED)
find_path(TILEPP_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

tilepp_add_library(runtime
  SOURCES
    backend.cpp
    binder.cpp
    cuda_backend.cpp
    device.cpp
    dlpack.cpp
    emit.cpp
    failure_watch.cpp
    host_arrays.cpp
    host_executor.cpp
    host_expr.cpp
    kernel_launcher.cpp
    libcuda.cpp
    primary_context.cpp
    progress_line.cpp
    reference.cpp
    shapes.cpp
    signature.cpp
    stopwatch.cpp
    tensor.cpp
    transfer_plan.cpp
  USES tilepp_compile)
target_include_directories(tilepp_runtime SYSTEM PRIVATE ${TILEPP_DLPACK_INCLUDE_DIR})
target_link_libraries(tilepp_runtime PRIVATE tilepp_codegen tilepp_sim Threads::Threads ${CMAKE_DL_LIBS})

# All that a user of the embedded language needs.
add_library(tilepp INTERFACE)
target_link_libraries(tilepp INTERFACE tilepp_tune tilepp_runtime tilepp_dsl)
add_library(tilepp::tilepp ALIAS tilepp)
