find_package(Threads REQUIRED)
find_path(TILEPP_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

tilepp_add_library(compile
  SOURCES
    assembler_remarks.cpp
    disk_cache.cpp
    emit.cpp
    export.cpp
    export_variants.cpp
    files.cpp
    gemm_winners.cpp
    hand_written.cpp
    hand_written_files.cpp
    in_parallel.cpp
    nvrtc.cpp
    pipeline.cpp
  USES tilepp_ir)
target_include_directories(tilepp_compile SYSTEM PRIVATE ${TILEPP_XXHASH_INCLUDE_DIR})
target_link_libraries(tilepp_compile
  PRIVATE tilepp_ops tilepp_lower tilepp_codegen tilepp_sim CUDA::nvrtc Threads::Threads ${CMAKE_DL_LIBS})
