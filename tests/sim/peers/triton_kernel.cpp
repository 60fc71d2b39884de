#include "tests/sim/peers/triton_kernel.h"

#include <cmath>
#include <fstream>
#include <regex>

namespace tilepp::sim {
namespace {

std::string read_compiled(const std::string& name) {
  std::ifstream file(TILEPP_PEER_KERNELS "/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string sabotaged(const std::string& ptx, const Sabotage& sabotage) {
  if (sabotage.from.empty()) return ptx;
  const std::string changed = std::regex_replace(ptx, std::regex(sabotage.from), sabotage.to);
  EXPECT_TRUE(changed != ptx) << sabotage.from;
  return changed;
}

std::string word_after(const std::string& ptx, const std::string& directive) {
  const size_t start = ptx.find(directive + " ");
  if (start == std::string::npos) return "";
  const size_t first = start + directive.size() + 1;
  return ptx.substr(first, ptx.find_first_of("(,\n", first) - first);
}

// A kernel that moves registers between its warps says how many it starts with.
ModuleInfo registers_of(const std::string& ptx) {
  const std::string registers = word_after(ptx, ".maxnreg");
  return registers.empty() ? ModuleInfo() : ModuleInfo{{{word_after(ptx, ".entry"), std::stoi(registers)}}};
}

Matrix causal_attention(const Matrix& q, const Matrix& k, const Matrix& v) {
  Matrix weights = q * k.transposed();
  for (int row = 0; row < weights.rows; ++row) {
    const auto first = weights.values.begin() + int64_t{row} * weights.columns;
    float total = 0;
    for (int key = 0; key < weights.columns; ++key)
      total += first[key] = key <= row ? std::exp2(first[key] / static_cast<float>(q.columns)) : 0;
    for (int key = 0; key <= row; ++key) first[key] /= total;
  }
  return weights * v;
}

}  // namespace

TritonKernel::TritonKernel(const std::string& name, const Sabotage& sabotage)
    : launch_(nlohmann::json::parse(read_compiled(name + ".json"))),
      ptx_(sabotaged(read_compiled(name + ".ptx"), sabotage)),
      gpu(ptx_, {.arch = word_after(ptx_, ".target"), .fence_cp_async = false}, registers_of(ptx_)) {}

CUtensorMap TritonKernel::tensor_map(int index, CUdeviceptr pointer, std::vector<uint64_t> extents,
                                     CUtensorMapDataType type) const {
  const nlohmann::json& wanted = launch_["tensor_maps"][index];
  const std::vector<uint32_t> box = wanted["block_size"];
  if (wanted["fp4_padded"].get<bool>()) {
    type = CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B;
    extents[0] *= 2;
  }
  return make_tensor_map(pointer, type, extents, {box.rbegin(), box.rend()}, wanted["swizzle"]);
}

CUtensorMap TritonKernel::tensor_map(int index, CUdeviceptr pointer, const Matrix& matrix,
                                     CUtensorMapDataType type) const {
  return tensor_map(index, pointer,
                    std::vector{static_cast<uint64_t>(matrix.columns), static_cast<uint64_t>(matrix.rows)}, type);
}

Operands::Operands(int m, int n, int k, const std::string& order)
    : a(Matrix::random(m, k, 1)), b(Matrix::random(k, n, 2)), c(a * b) {
  if (order[0] == 't') a = a.transposed();
  if (order[1] == 't') b = b.transposed();
}

std::string run_gemm(const std::string& name, const std::string& type, const Sabotage& sabotage) {
  TritonKernel kernel(name, sabotage);
  const Operands operands(256, 128, 176, name.substr(name.size() - 2));
  const auto c = kernel.gpu.allocate<float>(operands.c.values.size());
  std::string fault = kernel.launch("gemm", 4, kernel.gpu.upload(operands.a.encoded(type)),
                                    kernel.gpu.upload(operands.b.encoded(type)), c, 256, 128, 176);
  if (!fault.empty()) return fault;
  // K is padded to 192.
  EXPECT_EQ(kernel.gpu.report().counters.tensor_flops, 2 * 256 * 128 * 192) << name;
  const std::vector<int> integers = Buffer<int>{c.pointer, c.count}.read();
  return (type == "s8" ? std::vector<float>(integers.begin(), integers.end()) : c.read()) == operands.c.values
             ? ""
             : "wrong result";
}

std::string run_tma_gemm(const std::string& name, const std::string& order, int width, const Sabotage& sabotage) {
  TritonKernel kernel(name, sabotage);
  const Operands operands(200, 72, 328, order);
  const auto c = kernel.gpu.allocate<float>(operands.c.values.size());
  const CUtensorMap a_map =
      kernel.tensor_map(0, kernel.gpu.upload(operands.a.encoded("f16")).pointer, operands.a, kHalves);
  const CUtensorMap b_map =
      kernel.tensor_map(1, kernel.gpu.upload(operands.b.encoded("f16")).pointer, operands.b, kHalves);
  const CUtensorMap c_map = kernel.tensor_map(2, c.pointer, operands.c, CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
  // Each map comes with its extents and strides, which the kernel does not ask for.
  std::string fault = kernel.launch("gemm_tma", 2 * (71 / width + 1), a_map, 0, 0, 0LL, 0LL, b_map, 0, 0, 0LL, 0LL,
                                    c_map, 0, 0, 0LL, 0LL, 72, 328);
  return !fault.empty() || c.read() == operands.c.values ? fault : "wrong result";
}

void expect_attention(const std::string& name, unsigned block_rows) {
  const std::array inputs{Matrix::random(256, 64, 1), Matrix::random(256, 64, 2), Matrix::random(256, 64, 3)};
  const Matrix expected = causal_attention(inputs[0], inputs[1], inputs[2]);
  TritonKernel kernel(name);
  const auto input = [&](int i) { return kernel.gpu.upload(inputs[i].encoded("f16")); };
  const auto out = kernel.gpu.allocate<float>(expected.values.size());
  ASSERT_EQ(kernel.launch("attention", 256 / block_rows, input(0), input(1), input(2), out, 256), "") << name;
  // The weights are rounded to halves.
  EXPECT_THAT(out.read(), ::testing::Pointwise(::testing::FloatNear(2e-3), expected.values)) << name;
}

}  // namespace tilepp::sim
