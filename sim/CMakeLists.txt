tilepp_add_library(sim
  SOURCES
    arch.cpp fault.cpp
    checks/ordering.cpp checks/shadow.cpp
    driver/device.cpp driver/kernels.cpp driver/memory.cpp driver/queries.cpp driver/simulator.cpp
    driver/stream_entries.cpp driver/streams.cpp
    instructions/async_copy.cpp instructions/atomic.cpp instructions/barrier.cpp instructions/bits.cpp
    instructions/bulk_copy.cpp instructions/cluster.cpp instructions/collective.cpp instructions/compare.cpp
    instructions/contraction.cpp instructions/control.cpp instructions/convert.cpp instructions/decoder.cpp
    instructions/float8_sum.cpp instructions/float_format.cpp instructions/floating.cpp instructions/integer.cpp
    instructions/load_store.cpp instructions/matrix.cpp instructions/mbarrier.cpp instructions/mma.cpp
    instructions/mma_f64.cpp instructions/move.cpp instructions/reconvergence.cpp instructions/reduction.cpp
    instructions/register_pool.cpp instructions/special_registers.cpp instructions/symbols.cpp
    instructions/system_call.cpp instructions/table.cpp instructions/translate.cpp instructions/wgmma.cpp
    machine/access.cpp machine/async.cpp machine/async_read.cpp machine/async_write.cpp machine/block.cpp
    machine/cluster.cpp machine/global_memory.cpp machine/grid_dependency.cpp machine/launch.cpp
    machine/proxy_fence.cpp machine/tensor_map.cpp machine/traffic.cpp machine/warp.cpp
    instructions/mma_scaled.cpp instructions/shared_matrix.cpp instructions/tcgen05_allocation.cpp
    instructions/tcgen05_descriptor.cpp instructions/tcgen05_mma.cpp instructions/tcgen05_pipeline.cpp
    instructions/tcgen05_registers.cpp machine/tensor_memory.cpp
    ptx/lexer.cpp ptx/parser.cpp ptx/type.cpp)
target_include_directories(tilepp_sim SYSTEM PUBLIC "$<BUILD_INTERFACE:${CUDAToolkit_INCLUDE_DIRS}>")
# Every kernel test waits on this library, so it is optimized in all but debug builds. Contraction would change results.
target_compile_options(tilepp_sim PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2> -ffp-contract=off -fno-math-errno)

if(CUDAToolkit_NVCC_EXECUTABLE AND NOT SKBUILD)
  add_subdirectory(cudart)
endif()
