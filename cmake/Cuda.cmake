# Finds the CUDA Toolkit, and compiles CUDA sources for the project's own tests and benchmarks.

# Under pip, NVIDIA's wheels are among the build's requirements, so the result suits the NVRTC that it depends on.
if(SKBUILD AND NOT CUDAToolkit_ROOT)
  find_path(nvidia_wheels include/nvrtc.h
    PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES nvidia/cu13 NO_DEFAULT_PATH NO_CACHE REQUIRED)
  set(CUDAToolkit_INCLUDE_DIRS ${nvidia_wheels}/include)
  add_library(CUDA::toolkit INTERFACE IMPORTED)
  target_include_directories(CUDA::toolkit INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  add_library(CUDA::nvrtc SHARED IMPORTED)
  set_target_properties(CUDA::nvrtc PROPERTIES IMPORTED_LOCATION ${nvidia_wheels}/lib/libnvrtc.so.13)
  target_link_libraries(CUDA::nvrtc INTERFACE CUDA::toolkit)
  include("${CMAKE_CURRENT_LIST_DIR}/TileppToolkit.cmake")
  return()
endif()

# Where scripts/setup puts NVIDIA's wheels on a machine that has no Toolkit.
if(NOT CUDAToolkit_ROOT AND EXISTS ${Tilepp_SOURCE_DIR}/build/cuda/include/cuda.h)
  set(CUDAToolkit_ROOT ${Tilepp_SOURCE_DIR}/build/cuda CACHE PATH "The CUDA Toolkit")
endif()
include("${CMAKE_CURRENT_LIST_DIR}/TileppToolkit.cmake")
tilepp_find_toolkit(REQUIRED)

# tilepp_compile_cuda(objects source [FLAGS ...]) compiles `source` with nvcc, and appends the object file to the list
# `objects`. The simulator can run it too, because it holds uncompressed PTX.
function(tilepp_compile_cuda objects source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "FLAGS")
  if(NOT arg_FLAGS MATCHES "-std=")
    list(PREPEND arg_FLAGS -std=c++17)
  endif()
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET source FILENAME name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -O2 --no-compress -Xcompiler=-fPIC -I${Tilepp_SOURCE_DIR}
            ${arg_FLAGS} -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    VERBATIM)
  set(${objects} ${${objects}} ${object} PARENT_SCOPE)
endfunction()
