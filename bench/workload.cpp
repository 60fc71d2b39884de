#include <fmt/core.h>

#include <cmath>

#include "bench/benchmark.h"

namespace tilepp::bench {
namespace {

std::vector<float> random_values(index_t count, float (*element)(float), uint64_t& state) {
  std::vector<float> values(count);
  for (float& value : values) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    value = element(static_cast<float>(state >> 40) * 0x1p-24F);
  }
  return values;
}

}  // namespace

Workload::Workload(const Benchmark& benchmark, const Device& device) : benchmark_(benchmark) {
  const Program program = benchmark.tunings.front().program();
  const std::vector<ParameterInfo> parameters = parameters_of(program);
  const std::vector<Shape> shapes = infer_shapes(program, benchmark.shapes, benchmark.scalars);
  tensors_.reserve(parameters.size());  // The arguments point into it.
  Arrays inputs;
  uint64_t state = 1;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const ParameterInfo& parameter = parameters[i];
    if (parameter.role == ParameterInfo::Role::scalar) {
      arguments_.emplace_back(benchmark.scalars.at(parameter.name));
      continue;
    }
    const Tensor& tensor = tensors_.emplace_back(device.empty(shapes[i], parameter.dtype));
    arguments_.emplace_back(tensor);
    if (parameter.role == ParameterInfo::Role::output) {
      outputs_.emplace_back(parameter.name, tensor);
      continue;
    }
    inputs.push_back(random_values(tensor.size(), benchmark.element, state));
    tensor.write(inputs.back().data(), f32);
    if (parameter.dtype != f32) inputs.back() = tensor.download<float>();  // As rounded.
  }
  answer_ = benchmark.answer(inputs);
}

uint64_t Workload::bytes() const {
  uint64_t total = 0;
  for (const Tensor& tensor : tensors_) total += tensor.size() * size_of(tensor.dtype());
  return total;
}

void Workload::poison_outputs() const {
  for (const auto& [name, tensor] : outputs_) tensor.poison();
}

std::string Workload::check_outputs() const {
  for (size_t output = 0; output < outputs_.size(); ++output) {
    const std::vector<float> result = outputs_[output].second.download<float>();
    const std::vector<float>& answer = answer_.at(output);
    for (size_t i = 0; i < result.size(); ++i)
      if (!(std::abs(result[i] - answer.at(i)) <= benchmark_.relative * std::abs(answer[i]) + benchmark_.absolute))
        return fmt::format("element {} of {} is {}, not {}", i, outputs_[output].first, result[i], answer[i]);
  }
  return {};
}

}  // namespace tilepp::bench
