# find_package(CUDAToolkit) for 12.8 or later, around two faults of CMake 3.25.
macro(tilepp_find_toolkit)
  # For a project that requires 3.25, it fails on a Toolkit without nvToolsExt, which CUDA 12.9 dropped.
  set(tilepp_required_cmake ${CMAKE_MINIMUM_REQUIRED_VERSION})
  set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
  find_package(CUDAToolkit 12.8 REQUIRED)
  set(CMAKE_MINIMUM_REQUIRED_VERSION ${tilepp_required_cmake})
  # It links the driver with NVRTC, which needs none.
  set_property(TARGET CUDA::nvrtc PROPERTY INTERFACE_LINK_LIBRARIES "")
endmacro()
