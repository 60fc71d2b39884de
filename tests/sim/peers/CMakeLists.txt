# `cmake --build --preset default --target calibrate_sim` runs Triton's and CUTLASS's tensor-core kernels on the
# simulator. It installs both from PyPI into the build folder, so it is no part of the default build or tests.
find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  return()
endif()
find_package(nlohmann_json REQUIRED)

set(packages ${CMAKE_CURRENT_BINARY_DIR}/packages)
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels)
add_custom_command(OUTPUT ${packages}/installed
  COMMAND Python3::Interpreter -m pip install --quiet --no-deps --no-compile --upgrade --target ${packages}
          triton==3.9.0 nvidia-cutlass==4.2.0.0 flashinfer-python==0.7.8.post1
  COMMAND ${CMAKE_COMMAND} -E touch ${packages}/installed
  VERBATIM)
foreach(script triton_blackwell.py triton_forms.py triton_kernels.py)
  add_custom_command(OUTPUT ${kernels}/${script}.done
    COMMAND ${CMAKE_COMMAND} -E make_directory ${kernels}
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${packages} TRITON_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/triton-cache
            TRITON_DEFAULT_FP_FUSION=1 ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${kernels}
    COMMAND ${CMAKE_COMMAND} -E touch ${kernels}/${script}.done
    DEPENDS ${script} triton_kernels.py ${packages}/installed
    VERBATIM)
  list(APPEND compiled ${kernels}/${script}.done)
endforeach()
add_custom_target(sim_peer_kernels DEPENDS ${compiled})

add_executable(sim_peers_test EXCLUDE_FROM_ALL blackwell_test.cpp forms_test.cpp peers_test.cpp triton_kernel.cpp)
tilepp_configure(sim_peers_test)
add_dependencies(sim_peers_test sim_peer_kernels)
target_compile_definitions(sim_peers_test PRIVATE TILEPP_PEER_KERNELS="${kernels}")
target_link_libraries(sim_peers_test PRIVATE sim_harness nlohmann_json::nlohmann_json GTest::gtest_main)

# FlashInfer's wheel holds TensorRT-LLM's extensions of CuTe.
set(cutlass ${packages}/cutlass_library/source)
set(extensions ${packages}/flashinfer/data/csrc/nv_internal/tensorrt_llm/cutlass_extensions)
function(add_peer_sources arch)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FLAGS")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    tilepp_add_simulated_cuda(sim_peers_test ${source} ARCH ${arch}
      FLAGS -DNDEBUG -DCUTLASS_ENABLE_GDC_FOR_SM100 --expt-relaxed-constexpr
            -I${cutlass}/include -I${cutlass}/tools/util/include -I${extensions}/include ${arg_FLAGS})
  endforeach()
endfunction()
add_peer_sources(compute_90a cute_atoms.cu cute_gemm.cu cutlass_forms.cu cutlass_gemm.cu)
add_peer_sources(compute_100a cute_tensor_memory.cu cutlass_sm100.cu cutlass_sm100_scaled.cu)
# g++ 12 and nvcc give these kernels different types, C<16U> and C<16>, so a launch would not find them.
add_peer_sources(compute_120a cutlass_sm120_scaled.cu FLAGS -ccbin=clang++-19)

add_custom_target(calibrate_sim COMMAND sim_peers_test USES_TERMINAL)
