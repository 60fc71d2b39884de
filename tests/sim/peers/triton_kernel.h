// Loads and launches what the Triton scripts of this folder compiled.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/sim/harness.h"
#include "tests/sim/matrices.h"

namespace tilepp::sim {

inline constexpr CUtensorMapDataType kHalves = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;

// Replaces each match of the regular expression `from` with `to`.
struct Sabotage {
  std::string from;
  std::string to;
};

class TritonKernel {
 public:
  explicit TritonKernel(const std::string& name, const Sabotage& sabotage = {});

  bool has(const std::string& instruction) const { return ptx_.find(instruction) != std::string::npos; }

  // Triton adds two pointers to scratch memory, which these kernels do not use.
  template <class... Arguments>
  std::string launch(const char* name, unsigned blocks, const Arguments&... arguments) {
    const int shared_bytes = launch_["shared_bytes"];
    driver().func_set_attribute(gpu.function(name), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes);
    return gpu.launch(name, {blocks, launch_["threads"], static_cast<unsigned>(shared_bytes)}, arguments..., 0ULL,
                      0ULL);
  }

  // The map that the kernel wants as its `index`th, of a dense tensor whose `extents` come innermost first.
  CUtensorMap tensor_map(int index, CUdeviceptr pointer, std::vector<uint64_t> extents, CUtensorMapDataType type) const;
  CUtensorMap tensor_map(int index, CUdeviceptr pointer, const Matrix& matrix, CUtensorMapDataType type) const;

 private:
  nlohmann::json launch_;
  std::string ptx_;

 public:
  Gpu gpu;
};

// `order` has n or t for each operand.
struct Operands {
  Operands(int m, int n, int k, const std::string& order);

  Matrix a;
  Matrix b;
  Matrix c;
};

// These give the fault, "wrong result" or "". A GEMM's name ends in its order.
std::string run_gemm(const std::string& name, const std::string& type, const Sabotage& sabotage = {});
std::string run_tma_gemm(const std::string& name, const std::string& order, int width, const Sabotage& sabotage = {});

void expect_attention(const std::string& name, unsigned block_rows);

template <class T>
std::vector<T> as(const Matrix& matrix) {
  return {matrix.values.begin(), matrix.values.end()};
}

template <class T>
T* on_device(const Buffer<T>& buffer) {
  return reinterpret_cast<T*>(buffer.pointer);
}

}  // namespace tilepp::sim
