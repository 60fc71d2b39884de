# A shared library that holds Tilepp too, so that each sample adds little to the GPU kit.
add_library(tilepp_sample_check SHARED check.cpp)
tilepp_configure(tilepp_sample_check)
target_link_libraries(tilepp_sample_check PRIVATE tilepp::tilepp)
set_target_properties(tilepp_sample_check PROPERTIES
  LINK_LIBRARY_OVERRIDE_tilepp_compile WHOLE_ARCHIVE
  LINK_LIBRARY_OVERRIDE_tilepp_dsl WHOLE_ARCHIVE
  LINK_LIBRARY_OVERRIDE_tilepp_ir WHOLE_ARCHIVE
  LINK_LIBRARY_OVERRIDE_tilepp_runtime WHOLE_ARCHIVE
  LINK_LIBRARY_OVERRIDE_tilepp_tune WHOLE_ARCHIVE)

# Each folder's main.cpp becomes the program samples/<name>, which checks its own result.
foreach(name IN ITEMS
    attention
    attention_backward
    compaction
    convolution
    fp8_gemm
    gemm
    histogram
    int4_gemm
    linear_attention
    mla_decode
    moe
    multi_round_cumsum
    nvfp4
    paged_decode
    rms_norm
    row_cumsum
    softmax
    spmv
    stencil
    top_p
    transpose
    tuned_gemm
    vector_add
    window_scan
    work_stealing)
  add_executable(sample_${name} ${name}/main.cpp)
  tilepp_configure(sample_${name})
  target_link_libraries(sample_${name} PRIVATE tilepp_sample_check)
  set_target_properties(sample_${name} PROPERTIES OUTPUT_NAME ${name})
  add_test(NAME samples.${name} COMMAND sample_${name})
  set_tests_properties(samples.${name} PROPERTIES LABELS samples TIMEOUT 600)
endforeach()
