# A stand-in for libcudart that runs on the simulator. Link it in place of CUDA::cudart.
tilepp_add_library(cudart SOURCES current.cpp fatbin.cpp kernels.cpp memory.cpp streams.cpp USES tilepp_sim CUDA::toolkit)
add_library(tilepp::cudart ALIAS tilepp_cudart)

# tilepp_add_simulated_cuda(target source [ARCH compute_80] [FLAGS ...]) compiles a .cu file to PTX and host code, and
# links it into `target` with the stand-in. It is defined only where there is an nvcc: test `if(TARGET tilepp_cudart)`.
function(tilepp_add_simulated_cuda target source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "ARCH" "FLAGS")
  if(NOT arg_ARCH)
    set(arg_ARCH compute_80)
  endif()
  tilepp_compile_cuda(simulated_object ${source} FLAGS -gencode=arch=${arg_ARCH},code=${arg_ARCH} -lineinfo ${arg_FLAGS})
  target_sources(${target} PRIVATE ${simulated_object})
  target_link_libraries(${target} PRIVATE tilepp_cudart)
endfunction()
