// Kernels that are bound by the tensor cores: the samples', the textbook GEMM, and the host-level one.

#include <fmt/core.h>

#include "bench/tilings.h"
#include "samples/attention/answer.h"
#include "samples/attention/kernel.h"
#include "samples/gemm/kernel.h"

namespace tilepp::bench {
namespace {

using samples::Tiling;

/// The GEMM as a newcomer writes it, with no hint but its stages and threads.
constexpr Tiling textbook_tiling = {128, 128, 64, 3, {.threads = 256}};

/// c = a * transpose(b).
Program textbook_gemm(const Tiling& tile) {
  Builder T("textbook_gemm");
  auto m = T.dynamic("m");
  auto k = T.dynamic("k");
  auto n = T.dynamic("n");
  auto a = T.input("a", {m, k}, f16);
  auto b = T.input("b", {n, k}, f16);
  auto c = T.output("c", {m, n}, f16);
  for (auto [bx, by] : T.Kernel(T.ceildiv(n, tile.n), T.ceildiv(m, tile.m), tile.kernel)) {
    auto a_tile = T.alloc_shared({tile.m, tile.k}, f16, "a_tile");
    auto b_tile = T.alloc_shared({tile.n, tile.k}, f16, "b_tile");
    auto sums = T.alloc_fragment({tile.m, tile.n}, f32, "sums");
    T.clear(sums);
    for (auto step : T.Pipelined(T.ceildiv(k, tile.k), {.num_stages = tile.stages})) {
      T.copy(a(by * tile.m, step * tile.k), a_tile);
      T.copy(b(bx * tile.n, step * tile.k), b_tile);
      T.gemm(a_tile, b_tile, sums, {.transpose_b = true});
    }
    T.copy(sums, c(by * tile.m, bx * tile.n));
  }
  return T.finish();
}

/// As yet without its program.
Benchmark product_benchmark(std::string name, index_t m, index_t n, index_t depth, bool transpose_b) {
  Benchmark benchmark{.name = std::move(name),
                      .operation = transpose_b ? "gemm_transposed_b" : "gemm",
                      .shapes = {{"a", {m, depth}}, {"b", transpose_b ? Shape{n, depth} : Shape{depth, n}}},
                      .relative = 0x1p-8,
                      .absolute = 1e-2,
                      .flops = 2.0 * static_cast<double>(m * n * depth),
                      .samples = 4096};
  benchmark.element_answer = [=](const Arrays& inputs, size_t, index_t at) {
    const index_t row = at / n;
    const index_t column = at % n;
    double sum = 0;
    for (index_t k = 0; k < depth; ++k)
      sum += double{inputs[0][row * depth + k]} * inputs[1][transpose_b ? column * depth + k : k * n + column];
    return sum;
  };
  return benchmark;
}

Benchmark textbook_benchmark(index_t size) {
  Benchmark benchmark = product_benchmark(fmt::format("textbook_gemm_{}", size), size, size, size, true);
  benchmark.with = [](const std::string& changes) { return textbook_gemm(changed(textbook_tiling, changes)); };
  add_tunings(benchmark, {}, {}, {});
  return benchmark;
}

Benchmark gemm_benchmark(index_t size) {
  Benchmark benchmark = product_benchmark(fmt::format("gemm_{}", size), size, size, size, false);
  benchmark.default_in = "samples/gemm/kernel.h: gemm_tiling";
  benchmark.with = [](const std::string& changes) {
    return samples::gemm(bf16, changed(samples::gemm_tiling, changes));
  };
  add_tunings(benchmark, {"", "m=256 n=128", "n=192", "n=128 stages=6", "k=32 stages=7"},
              {"", "cluster=1", "persistent=0", "persistent=0 cluster=1"},
              {"group=1", "group=4", "group=8", "group=16", "persistent=0 group=4", "persistent=0 group=16",
               "m=192 n=192 threads=384", "n=128 stages=3 persistent=0 cluster=1", "specialize=0 cluster=1",
               "tma=0 cluster=1", "overlap=0", "stage_results=0"});
  return benchmark;
}

Benchmark attention_benchmark(const std::string& name, const Shape& shape, bool causal) {
  const auto depth = static_cast<int>(shape[3]);
  Benchmark benchmark{
      .name = causal ? "causal_" + name : name,
      .operation = causal ? "causal_attention" : "attention",
      .default_in = "samples/attention/kernel.h: attention_tiling",
      .shapes = {{"q", shape}, {"k", shape}, {"v", shape}},
      .relative = 2e-3,
      .absolute = causal ? 3e-4 : 1e-4,  // The first causal rows average few rounded weights.
      .flops = (causal ? 2.0 : 4.0) * static_cast<double>(shape[0] * shape[1] * shape[1] * shape[2] * depth),
      .samples = 128};
  benchmark.element_answer = [=](const Arrays& inputs, size_t, index_t at) {
    return samples::attention_row(inputs[0], inputs[1], inputs[2], shape, causal, at - at % depth)[at % depth];
  };
  benchmark.with = [=](const std::string& changes) {
    return samples::attention(depth, causal, f16, changed(samples::attention_tiling, changes));
  };
  add_tunings(benchmark, {"", "stages=3", "n=176", "n=96 stages=3"}, {"", "persistent=1", "cluster=2"},
              {"n=64 stages=4", "m=64 n=64 threads=128", "m=192 n=64 threads=384", "specialize=0", "tma=0", "overlap=0",
               "ping_pong=0", "stage_results=0"});
  return benchmark;
}

/// A linear layer: `m` tokens of `k` features, by weights of `n` rows.
Benchmark host_gemm_benchmark(const std::string& layer, index_t m, index_t n, index_t k) {
  Benchmark benchmark = product_benchmark(fmt::format("host_gemm_{}_{}", layer, m), m, n, k, true);
  benchmark.absolute = 5e-2;  // K is long, and tensor cores truncate their sums.
  const auto program = [] {
    Builder T("host_gemm");
    auto rows = T.dynamic("m");
    auto depth = T.dynamic("k");
    auto columns = T.dynamic("n");
    auto a = T.input("a", {rows, depth}, bf16);
    auto b = T.input("b", {columns, depth}, bf16);
    T.gemm(a, b, T.output("c", {rows, columns}, bf16), {.transpose_b = true, .clear_accum = true});
    return T.finish();
  };
  benchmark.tunings = {{default_tuning, program}};
  return benchmark;
}

}  // namespace

std::vector<Benchmark> host_gemm_benchmarks(bool small) {
  if (small) return {host_gemm_benchmark("small", 1, 256, 512), host_gemm_benchmark("small", 136, 264, 256)};
  struct Layer {
    std::string name;
    index_t n;
    index_t k;
    std::vector<index_t> tokens;
  };
  const Layer layers[] = {{"llama3_8b_qkv", 6144, 4096, {1, 64, 2048}},
                          {"llama3_8b_out", 4096, 4096, {16, 256, 8192}},
                          {"llama3_8b_gate_up", 28672, 4096, {8, 4096}},
                          {"llama3_8b_down", 4096, 14336, {1, 128, 1024}},
                          {"llama3_8b_head", 128256, 4096, {32}},
                          {"llama3_70b_qkv", 10240, 8192, {4, 512}},
                          {"qwen2_7b_down", 3584, 18944, {48, 3000}},
                          {"deepseek_v3_expert_down", 7168, 2048, {192}},
                          {"deepseek_v3_query_up", 24576, 1536, {2}},
                          {"bert_large_up", 4096, 1024, {8192}},
                          {"gpt2_head", 50257, 768, {1024}}};
  std::vector<Benchmark> all;
  for (const Layer& layer : layers)
    for (const index_t m : layer.tokens) all.push_back(host_gemm_benchmark(layer.name, m, layer.n, layer.k));
  return all;
}

std::vector<Benchmark> matrix_benchmarks(bool small) {
  if (small)
    return {textbook_benchmark(256), gemm_benchmark(256), attention_benchmark("attention_256", {1, 256, 1, 128}, false),
            attention_benchmark("attention_256", {1, 256, 1, 128}, true)};
  // One of each kind first, in case time runs out.
  std::vector<Benchmark> all = {textbook_benchmark(4096)};
  for (const bool large : {false, true}) {
    all.push_back(gemm_benchmark(large ? 8192 : 4096));
    for (const bool causal : {false, true})
      all.push_back(large ? attention_benchmark("attention_16k", {1, 16384, 16, 128}, causal)
                          : attention_benchmark("attention_4k", {4, 4096, 16, 128}, causal));
  }
  return all;
}

}  // namespace tilepp::bench
