// The two jobs that compare.py has for C++. Both work in the current folder, and print JSON.
//
//   tilepp_side compile KERNEL ARCH REPEATS   times Tilepp as worker.py times the peers, and writes its cubin and PTX
//   tilepp_side simulate KERNEL ARCH          runs kernel.ptx as launch.json says; without that file, Tilepp's kernel
//
// shapes.json has the tensors' shapes, and NAME.f32 the inputs' elements. Scalars are 1. The results go to
// NAME.result.f32.

#include <fmt/core.h>
#include <tilepp/signature.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "compile/files.h"
#include "compile/pipeline.h"
#include "runtime/cuda_backend.h"
#include "samples/attention/kernel.h"
#include "samples/attention_backward/kernel.h"
#include "samples/gemm/kernel.h"
#include "samples/mla_decode/kernel.h"
#include "samples/moe/kernel.h"
#include "samples/nvfp4/kernel.h"
#include "samples/paged_decode/kernel.h"
#include "samples/row_cumsum/kernel.h"
#include "samples/softmax/kernel.h"
#include "sim/simulator.h"

namespace tilepp::bench {
namespace {

using Json = nlohmann::json;
using Tensors = std::map<std::string, Tensor>;

/// The sample's main kernel, by itself.
Program backward_kernel() {
  Builder T("backward");
  const Expr batches = T.dynamic("batches"), length = T.dynamic("length"), heads = T.dynamic("heads");
  const std::vector<Expr> shape = {batches, length, heads, 128}, per_query = {batches, heads, length};
  const samples::BackwardTensors tensors = {T.input("q", shape, f16),
                                            T.input("k", shape, f16),
                                            T.input("v", shape, f16),
                                            T.input("dout", shape, f16),
                                            T.input("log2_totals", per_query, f32),
                                            T.input("deltas", per_query, f32),
                                            T.inout("dq_sums", shape, f32),
                                            T.output("dk", shape, f16),
                                            T.output("dv", shape, f16)};
  samples::sum_gradients(T, tensors, 128, false, samples::backward_tiling);
  return T.finish();
}

/// The sample's kernel that gathers, by itself.
Program moe_kernel() {
  Builder T("moe");
  const Expr width = T.dynamic("width"), experts = T.dynamic("experts"), inner = T.dynamic("inner");
  const Expr tiles = T.dynamic("tiles"), slots = tiles * samples::moe_tiling.m;
  auto x = T.input("x", {T.dynamic("tokens"), width}, bf16);
  auto gate = T.input("gate", {experts, width, inner}, bf16);
  auto up = T.input("up", {experts, width, inner}, bf16);
  auto token_of = T.input("token_of", {slots}, i32);
  auto expert_of = T.input("expert_of", {tiles}, i32);
  auto hidden = T.output("hidden", {slots, inner}, bf16);
  samples::gated_products(T, x, gate, up, token_of, expert_of, hidden, samples::moe_tiling);
  return T.finish();
}

Program program_named(std::string_view kernel) {
  if (kernel == "cumsum") return samples::row_cumsum(4096);
  if (kernel == "softmax") return samples::softmax(4096);
  if (kernel == "gemm") return samples::gemm();
  if (kernel == "nvfp4") return samples::nvfp4_gemm();
  if (kernel == "attention") return samples::attention(128, false);
  if (kernel == "backward") return backward_kernel();
  if (kernel == "mla") return samples::mla_decode(1 / std::sqrt(576));
  if (kernel == "paged") return samples::paged_decode(128, 64);
  if (kernel == "moe") return moe_kernel();
  throw std::runtime_error(fmt::format("there is no kernel '{}'; workloads.py lists them", kernel));
}

double seconds_since_start() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

Json time_compiles(std::string_view kernel, std::string_view arch, int repeats) {
  const auto compile = [&] {
    const ir::HostProgram host = compile::lower_program(program_named(kernel), target_named(arch));
    const ir::KernelSource& source = host.kernels.at(0);
    const ir::DeviceKernel lowered = compile::lower_variant(source, source.fast_variant(), target_named(arch));
    return compile::compile_kernels({&lowered, 1}, host.kernels, arch);
  };
  const compile::Binary binary = compile();
  const double first = seconds_since_start();
  std::vector<double> warm;
  for (int i = 0; i < repeats; ++i) {
    std::filesystem::remove_all("cache");
    const double start = seconds_since_start();
    compile();
    warm.push_back(seconds_since_start() - start);
  }
  compile::write_file(".", "kernel.cubin", binary.cubin);
  compile::write_file(".", "kernel.ptx", binary.ptx);
  return {{"first", first}, {"warm", warm}};
}

std::string contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(fmt::format("cannot read {}", path));
  return {std::istreambuf_iterator<char>(file), {}};
}

/// Unless launch.json says otherwise it has every check, but those of a proxy fence after cp.async, which Triton
/// leaves out, and of a warp's lanes in tensor memory's addresses, which TileLang does.
Device peers_device(const std::string& arch) {
  const bool checks = Json::parse(contents_of("launch.json")).value("checks", true);
  auto simulator = std::make_unique<sim::Simulator>(
      sim::Options{.arch = arch, .checks = checks, .fence_cp_async = false, .check_tensor_lanes = false});
  const CUdevice device = simulator->device();
  return Device(
      std::make_shared<runtime::CudaBackend>(sim::driver(), device, DeviceOptions{.arch = arch}, std::move(simulator)));
}

tilepp_maps::Tensor mapped(const Tensor& tensor, const Json& map) {
  tilepp_maps::Tensor result{.data = tensor.data(),
                             .element_bytes = size_of(tensor.dtype()),
                             .rank = static_cast<int>(map.at("shape").size()),
                             .swizzle_bytes = map.at("swizzle"),
                             .kind = size_of(tensor.dtype()) == 1 ? 'u'
                                     : tensor.dtype() == bf16     ? 'b'
                                                                  : 'f'};
  for (int axis = 0; axis < result.rank; ++axis) {
    result.shape[axis] = map.at("shape").at(axis);
    result.strides[axis] = map.at("strides").at(axis);
    result.box[axis] = map.at("box").at(axis);
  }
  return result;
}

void launch_peer(const Device& device, const Tensors& tensors, const LaunchOptions& options) {
  auto& backend = dynamic_cast<runtime::CudaBackend&>(device.backend());
  const runtime::ContextScope scope = backend.enter();
  const Json launch = Json::parse(contents_of("launch.json"));
  runtime::LoadedKernel kernel{.name = launch.at("symbol")};
  backend.load(kernel, {.ptx = contents_of("kernel.ptx")}, kernel.name, {});
  // A map is the largest parameter, and any other is the start of one.
  std::vector<CUtensorMap> values(launch.at("parameters").size());
  std::vector<void*> pointers;
  for (const Json& parameter : launch.at("parameters")) {
    CUtensorMap& value = values[pointers.size()];
    if (parameter.contains("map")) {
      backend.encode(mapped(tensors.at(parameter.at("tensor")), parameter.at("map")), value, kernel);
    } else if (parameter.contains("tensor")) {
      value.opaque[0] = reinterpret_cast<uintptr_t>(tensors.at(parameter.at("tensor")).data());
      kernel.tensors.emplace_back(pointers.size(), parameter.at("tensor"));
    } else {
      value.opaque[0] = parameter.at("value");
    }
    pointers.push_back(&value);
  }
  const runtime::LaunchShape shape{launch.at("grid"), {launch.at("threads"), 1, 1}, launch.at("shared_bytes")};
  backend.reserve_shared(kernel, shape.shared_bytes);
  backend.launch(kernel, shape, pointers.data(), options);
}

Json simulate(std::string_view kernel, const std::string& arch) {
  const bool is_peer = std::filesystem::exists("launch.json");
  const Device device = is_peer ? peers_device(arch) : Device::open({.kind = DeviceKind::simulator, .arch = arch});
  const Program program = program_named(kernel);
  const std::vector<ParameterInfo> parameters = parameters_of(program);
  const Json shapes = Json::parse(contents_of("shapes.json"));
  Tensors tensors;
  std::vector<Argument> arguments;
  for (const ParameterInfo& parameter : parameters) {
    if (parameter.role == ParameterInfo::Role::scalar) {
      arguments.emplace_back(Number(1));
      continue;
    }
    const Shape shape = shapes.at(parameter.name);
    const bool is_input = parameter.role != ParameterInfo::Role::output;
    const std::string bytes = is_input ? contents_of(parameter.name + ".f32") : "";
    const Tensor tensor = is_input ? device.upload(bytes.data(), bytes.size() / 4, f32, shape, parameter.dtype)
                                   : device.empty(shape, parameter.dtype);
    arguments.emplace_back(tensors.emplace(parameter.name, tensor).first->second);
  }
  std::vector<LaunchReport> reports;
  if (is_peer) {
    launch_peer(device, tensors, {.report = &reports});
  } else {
    device.compile(program).launch(arguments, {.report = &reports});
  }
  for (const ParameterInfo& parameter : parameters) {
    if (parameter.role == ParameterInfo::Role::input || parameter.role == ParameterInfo::Role::scalar) continue;
    const std::vector<float> result = tensors.at(parameter.name).download<float>();
    compile::write_file(".", parameter.name + ".result.f32",
                        {reinterpret_cast<const char*>(result.data()), 4 * result.size()});
  }
  const LaunchReport& report = reports.at(0);
  uint64_t matrix_instructions = 0;
  for (const LineReport& line : report.lines) matrix_instructions += line.matrix_instructions;
  return {{"matrix_instructions", matrix_instructions},
          {"instructions", report.warp_instructions},
          {"tensor_flops", report.tensor_flops},
          {"bytes", report.global_read_bytes + report.global_write_bytes},
          {"conflicts", report.bank_conflicts},
          {"shuffles", std::reduce(report.shuffles_by_warp.begin(), report.shuffles_by_warp.end())},
          {"warps_in_block", report.threads / 32},
          {"warps", report.grid[0] * report.grid[1] * report.grid[2] * report.threads / 32}};
}

}  // namespace
}  // namespace tilepp::bench

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 4 && words[0] == "compile") {
    fmt::print("{}\n", tilepp::bench::time_compiles(words[1], words[2], std::stoi(words[3])).dump());
  } else if (words.size() == 3 && words[0] == "simulate") {
    fmt::print("{}\n", tilepp::bench::simulate(words[1], words[2]).dump());
  } else {
    throw std::runtime_error("this program is a part of bench/peers/run; start that instead");
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
