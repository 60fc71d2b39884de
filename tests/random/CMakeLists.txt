tilepp_add_library(random
  SOURCES
    census.cpp
    check.cpp
    control_steps.cpp
    fetch_steps.cpp
    formula.cpp
    generate.cpp
    index_steps.cpp
    matrix_steps.cpp
    print_test.cpp
    ranked_steps.cpp
    regions.cpp
    scaled_steps.cpp
    scan_steps.cpp
    scene.cpp
    skim.cpp
    speller.cpp
    storage_steps.cpp
    thread_steps.cpp
    tile_steps.cpp
    tiles.cpp
  USES tilepp_agreement CUDA::nvrtc)
# Making a program takes a hundredth of the time to compile it.
target_compile_options(tilepp_random PRIVATE -O0)
target_link_options(tilepp_random
  INTERFACE LINKER:--wrap=nvrtcCreateProgram,--wrap=nvrtcCompileProgram,--wrap=nvrtcGetCUBINSize)

add_executable(random_programs main.cpp)
tilepp_configure(random_programs)
target_link_libraries(random_programs PRIVATE tilepp_random)

add_test(NAME random.run COMMAND random_programs run 0 40)
add_test(NAME random.skim COMMAND random_programs skim 40 100)
add_test(NAME random.tensor_memory COMMAND random_programs skim 0 40 sm_100a)
add_test(NAME random.census COMMAND random_programs census 0 400)
set_tests_properties(random.run random.skim random.tensor_memory random.census PROPERTIES LABELS random TIMEOUT 600)
set_tests_properties(random.census PROPERTIES
  FAIL_REGULAR_EXPRESSION " 0 (architecture|copy to|grid|host|instruction|kernel|region|shuffle|tensor):")

# Between them, these programs have every kind of statement.
set(printed_seeds 4 43 46 56 66 76 98 118 132 149 161 184 194 203 223 231 238 247 257 266 286 291)
add_custom_command(OUTPUT printed_tests.cpp
  COMMAND random_programs print ${printed_seeds} > printed_tests.cpp
  DEPENDS random_programs)
tilepp_add_test(random SOURCES printed.cpp ${CMAKE_CURRENT_BINARY_DIR}/printed_tests.cpp USES tilepp_random)
