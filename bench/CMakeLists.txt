find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

set(TILEPP_BENCH_ARCH sm_90 CACHE STRING "The earliest GPU that runs the CUB peers")

tilepp_compile_cuda(cub_peers cub_peers.cu FLAGS -arch=${TILEPP_BENCH_ARCH})
tilepp_compile_cuda(cub_peers cub_device_peers.cu FLAGS -arch=${TILEPP_BENCH_ARCH})
tilepp_compile_cuda(cub_peers library/cub.cu FLAGS -arch=${TILEPP_BENCH_ARCH})
tilepp_add_library(bench
  SOURCES device_benchmarks.cpp launch_cost.cpp matrix_benchmarks.cpp model_benchmarks.cpp peer_process.cpp sweep.cpp
    tile_benchmarks.cpp tilings.cpp timing.cpp workload.cpp library/cases.cpp library/contender.cpp library/programs.cpp
    ${cub_peers}
  USES tilepp::tilepp CUDA::toolkit)

add_library(kernel_bench_main OBJECT contest.cpp kernel_bench.cpp library/contest.cpp)
tilepp_configure(kernel_bench_main)
# It spends its time in the libraries, and JSON and CLI11 are slow to optimize.
target_compile_options(kernel_bench_main PRIVATE -O0)
target_link_libraries(kernel_bench_main PUBLIC tilepp_bench CLI11::CLI11 nlohmann_json::nlohmann_json)
add_executable(kernel_bench)
# The samples' shared library holds Tilepp, which keeps the GPU kit small.
target_link_libraries(kernel_bench PRIVATE tilepp_sample_check kernel_bench_main tilepp_bench CUDA::cudart)

# With the stand-in CUDA runtime, the CUB peers run on the simulator too.
add_executable(kernel_bench_simulated)
target_link_libraries(kernel_bench_simulated PRIVATE kernel_bench_main tilepp_bench tilepp_cudart)
add_test(NAME bench.peers COMMAND kernel_bench_simulated row_cumsum softmax rms_norm
  cumsum_one_row cumsum_odd_rows sort_one_row_i32 sort_short_rows sort_rows)
set_tests_properties(bench.peers PROPERTIES ENVIRONMENT TILEPP_DEVICE=sim)

add_test(NAME bench.models COMMAND kernel_bench_simulated --matrix --models
  mla_decode_16_heads causal_attention_backward moe convolution)
set_tests_properties(bench.models PROPERTIES ENVIRONMENT TILEPP_DEVICE=sim)

add_test(NAME bench.library COMMAND kernel_bench_simulated --library sum select_if)
set_tests_properties(bench.library PROPERTIES ENVIRONMENT TILEPP_DEVICE=sim)

add_executable(growth_bench growth_bench.cpp)
tilepp_configure(growth_bench)
target_link_libraries(growth_bench PRIVATE tilepp::tilepp)

add_executable(cpu_bench cpu_bench.cpp)
tilepp_configure(cpu_bench)
target_link_libraries(cpu_bench PRIVATE tilepp_bench tilepp_cudart)
add_test(NAME bench.counts COMMAND cpu_bench --counts)

# For peers/run, which builds it.
add_executable(tilepp_side EXCLUDE_FROM_ALL peers/tilepp_side.cpp)
tilepp_configure(tilepp_side)
target_compile_options(tilepp_side PRIVATE -O0)
target_link_libraries(tilepp_side PRIVATE tilepp::tilepp CUDA::toolkit nlohmann_json::nlohmann_json)

add_executable(library_counts EXCLUDE_FROM_ALL library/counts.cpp)
tilepp_configure(library_counts)
target_compile_options(library_counts PRIVATE -O0)
target_link_libraries(library_counts PRIVATE tilepp_bench tilepp_cudart CLI11::CLI11)

add_subdirectory(kit)
