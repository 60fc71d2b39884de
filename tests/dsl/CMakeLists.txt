tilepp_add_test(dsl SOURCES errors_test.cpp statements_test.cpp support.cpp tracing_test.cpp values_test.cpp USES tilepp_ops)

set(users_file -std=c++20 -I${Tilepp_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/users_file.cu)
add_test(NAME dsl.compiles_without_warnings
  COMMAND ${CMAKE_CXX_COMPILER} -Wall -Wextra -Werror -fsyntax-only -x c++ ${users_file})
add_test(NAME dsl.refusals_name_the_remedy COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-refusals ${CMAKE_CXX_COMPILER})
set_tests_properties(dsl.compiles_without_warnings dsl.refusals_name_the_remedy PROPERTIES LABELS dsl)
if(CUDAToolkit_NVCC_EXECUTABLE)
  add_test(NAME dsl.compiles_as_cuda
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror -c ${users_file})
  set_tests_properties(dsl.compiles_as_cuda PROPERTIES LABELS dsl)
endif()
