set(simulated_runtime $<TARGET_FILE:tilepp_cudart> $<TARGET_FILE:tilepp_sim> $<TARGET_LINKER_FILE:fmt::fmt>)
list(JOIN simulated_runtime $<SEMICOLON> simulated_runtime)

foreach(route IN ITEMS prefix package fetch)
  add_test(NAME install.${route}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/consume ${route} ${Tilepp_SOURCE_DIR} ${Tilepp_BINARY_DIR}
            -G ${CMAKE_GENERATOR} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..
            -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS} -DSIMULATED_CUDA_RUNTIME=${simulated_runtime})
  # `cmake --install` writes its manifest into the build tree.
  set_tests_properties(install.${route} PROPERTIES LABELS install TIMEOUT 1800 RESOURCE_LOCK install_manifest)
endforeach()

add_test(NAME install.without_command
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/without-command ${Tilepp_SOURCE_DIR}
          -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..)
set_tests_properties(install.without_command PROPERTIES LABELS install)
