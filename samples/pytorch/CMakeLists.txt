add_executable(write_pytorch_kernels write_kernels.cpp)
tilepp_configure(write_pytorch_kernels)
target_link_libraries(write_pytorch_kernels PRIVATE tilepp::tilepp)
add_custom_command(OUTPUT kernels.cu kernels.h
  COMMAND ${CMAKE_COMMAND} -E env TILEPP_CACHE_DIR=${Tilepp_BINARY_DIR}/kernel-cache $<TARGET_FILE:write_pytorch_kernels>
  DEPENDS write_pytorch_kernels
  VERBATIM)

# Only PTX, which the simulator runs and any GPU's driver compiles.
tilepp_compile_cuda(object ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu FLAGS -gencode=arch=compute_80,code=compute_80)

# With a CUDA runtime of its own, the library does not care which one PyTorch brings. They share the driver's context.
add_library(pytorch_kernels SHARED ${object})
target_link_libraries(pytorch_kernels PRIVATE CUDA::cudart_static)

# The same on the stand-in CUDA runtime, whose functions the test calls too.
add_library(pytorch_kernels_simulated SHARED ${object})
add_dependencies(pytorch_kernels_simulated pytorch_kernels)  # So that only one of them makes the object.
target_link_libraries(pytorch_kernels_simulated PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,tilepp_cudart>)
target_link_options(pytorch_kernels_simulated PRIVATE LINKER:-Bsymbolic)
set_target_properties(pytorch_kernels pytorch_kernels_simulated PROPERTIES LINKER_LANGUAGE CXX)

add_test(NAME samples.pytorch
  COMMAND python3 -B ${Tilepp_SOURCE_DIR}/tests/export/pytorch_test.py $<TARGET_FILE:pytorch_kernels_simulated>)
set_tests_properties(samples.pytorch PROPERTIES LABELS samples SKIP_RETURN_CODE 77 TIMEOUT 600)
