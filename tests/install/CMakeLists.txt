foreach(route IN ITEMS prefix package fetch demanding)
  add_test(NAME install.${route}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/consume ${route} ${Tilepp_SOURCE_DIR} ${Tilepp_BINARY_DIR}
            -G ${CMAKE_GENERATOR} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..
            -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS} --no-warn-unused-cli
            -DCMAKE_CUDA_COMPILER=${CUDAToolkit_NVCC_EXECUTABLE} -DCMAKE_CUDA_ARCHITECTURES=80-virtual)
  # `cmake --install` writes its manifest into the build tree.
  set_tests_properties(install.${route} PROPERTIES LABELS install TIMEOUT 1800 RESOURCE_LOCK install_manifest)
endforeach()

add_test(NAME install.without_command
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/without-command ${Tilepp_SOURCE_DIR}
          -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..)
set_tests_properties(install.without_command PROPERTIES LABELS install)

set(TILEPP_TEST_FMT_PREFIXES "" CACHE STRING "Installations of other versions of fmt, with which Tilepp must compile")
foreach(prefix IN LISTS TILEPP_TEST_FMT_PREFIXES)
  cmake_path(GET prefix FILENAME name)
  add_test(NAME install.with_${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-fmt ${prefix} ${Tilepp_SOURCE_DIR} -DCUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..)
  set_tests_properties(install.with_${name} PROPERTIES LABELS install TIMEOUT 1800)
endforeach()
