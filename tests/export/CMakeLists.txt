add_executable(write_exports write_exports.cpp)
tilepp_configure(write_exports)
target_link_libraries(write_exports PRIVATE tilepp::tilepp)

set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports)
set(headers ${exports}/blackwell.h ${exports}/first.h ${exports}/hopper.h ${exports}/library.h ${exports}/matrix.h
  ${exports}/second.h ${exports}/versioned.h)
add_custom_command(OUTPUT ${headers} ${exports}/first.cu ${exports}/hopper.cu ${exports}/library.cu ${exports}/matrix.cu
    ${exports}/blackwell.cu ${exports}/second.cu ${exports}/versioned.cu
  COMMAND ${CMAKE_COMMAND} -E env TILEPP_CACHE_DIR=${Tilepp_BINARY_DIR}/kernel-cache $<TARGET_FILE:write_exports> ${exports}
  DEPENDS write_exports
  VERBATIM)

# Only PTX, which the simulator runs and any GPU's driver compiles.
set(strict -Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Werror)
set(flags -gencode=arch=compute_80,code=compute_80 ${strict})
tilepp_compile_cuda(launchers ${exports}/first.cu FLAGS ${flags})
tilepp_compile_cuda(launchers ${exports}/second.cu FLAGS ${flags})
foreach(name IN ITEMS matrix versioned)
  tilepp_compile_cuda(launchers ${exports}/${name}.cu FLAGS ${flags} -gencode=arch=compute_90a,code=compute_90a)
endforeach()
tilepp_compile_cuda(launchers ${exports}/hopper.cu
  FLAGS -gencode=arch=compute_90a,code=compute_90a -gencode=arch=compute_89,code=compute_89 ${strict})
tilepp_compile_cuda(launchers ${exports}/library.cu FLAGS -gencode=arch=compute_90a,code=compute_90a ${strict})
tilepp_compile_cuda(launchers ${exports}/blackwell.cu FLAGS -gencode=arch=compute_100a,code=compute_100a ${strict})
add_library(exported_launchers STATIC from_c.c ${launchers} ${headers})
target_include_directories(exported_launchers PUBLIC ${exports})

add_library(launcher_tests OBJECT launchers_test.cpp)
add_dependencies(launcher_tests exported_launchers)
tilepp_configure(launcher_tests)
target_compile_options(launcher_tests PRIVATE -O0)
target_link_libraries(launcher_tests PUBLIC exported_launchers CUDA::toolkit GTest::gmock)

tilepp_add_test(export SOURCES devices_test.cpp export_test.cpp library_test.cpp variants_test.cpp
  USES launcher_tests exported_launchers tilepp::tilepp tilepp_cudart)
tilepp_add_simulated_cuda(export_test thrust_vectors.cu FLAGS -std=c++20 -I${Tilepp_SOURCE_DIR}/include)
# devices_test.cpp stands between the launchers and the runtime.
target_link_options(export_test PRIVATE
  LINKER:--wrap=cudaGetDevice,--wrap=cudaDeviceGetAttribute,--wrap=cudaFuncGetAttributes,--wrap=cudaFuncSetAttribute
  LINKER:--wrap=cudaOccupancyMaxActiveClusters,--wrap=cudaOccupancyMaxActiveBlocksPerMultiprocessor)

# The same tests on the real CUDA runtime, for the GPU kit.
add_executable(export_gpu_test)
target_link_libraries(export_gpu_test PRIVATE launcher_tests exported_launchers CUDA::cudart GTest::gtest_main)
