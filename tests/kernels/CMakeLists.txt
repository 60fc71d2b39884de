tilepp_add_library(agreement SOURCES agreement.cpp USES tilepp::tilepp)
tilepp_add_library(kept_exports SOURCES kept_exports.cpp USES tilepp::tilepp)

tilepp_add_test(kernels
  SOURCES
    access_test.cpp
    array.cpp
    atomics_test.cpp
    blackwell_test.cpp
    block_test.cpp
    checks_test.cpp
    copy_test.cpp
    cost_test.cpp
    device_gemm_test.cpp
    device_reduce_test.cpp
    device_scale_test.cpp
    device_scan_test.cpp
    device_sort_test.cpp
    epilogue_test.cpp
    errors_test.cpp
    escapes_test.cpp
    extremes_test.cpp
    found_test.cpp
    gemm_test.cpp
    harness.cpp
    host_test.cpp
    layout_test.cpp
    limits_test.cpp
    math_test.cpp
    narrow_test.cpp
    packed_test.cpp
    pipeline_test.cpp
    random_test.cpp
    read_test.cpp
    reference_test.cpp
    regions_test.cpp
    rounding_test.cpp
    scaled_test.cpp
    scan_test.cpp
    scheduler_test.cpp
    segments_test.cpp serial_vector_test.cpp
    select_test.cpp
    strides_test.cpp
  USES tilepp_agreement tilepp_kept_exports)
