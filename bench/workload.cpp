#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "bench/benchmark.h"
#include "ir/scalar.h"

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
  if (benchmark.answer) answer_ = benchmark.answer(inputs);
  std::mt19937_64 random;
  for (int sample = 0; sample < benchmark.samples; ++sample) {
    const auto position = static_cast<index_t>(random() % outputs_.at(0).second.size());
    samples_.emplace_back(position, benchmark.element_answer(inputs, position));
  }
}

uint64_t Workload::bytes() const {
  uint64_t total = 0;
  for (const Tensor& tensor : tensors_) total += tensor.size() * size_of(tensor.dtype());
  return total;
}

void Workload::poison_outputs() const {
  for (const auto& [name, tensor] : outputs_) tensor.poison();
}

bool Workload::is_close(double result, double answer) const {
  return std::abs(result - answer) <= benchmark_.relative * std::abs(answer) + benchmark_.absolute;
}

std::string Workload::check_samples() const {
  const auto& [name, tensor] = outputs_.at(0);
  const auto bytes = static_cast<size_t>(size_of(tensor.dtype()));
  std::vector<uint8_t> bits(tensor.size() * bytes);
  tensor.read(bits.data(), tensor.dtype());
  for (size_t at = 0; at < bits.size(); at += bytes)
    if (std::all_of(&bits[at], &bits[at] + bytes, [](uint8_t byte) { return byte == 0xFF; }))
      return fmt::format("element {} of {} was not written", at / bytes, name);
  for (const auto& [position, answer] : samples_)
    if (const double result = ir::Scalar::read(&bits[position * bytes], tensor.dtype()).to_double();
        !is_close(result, answer))
      return fmt::format("element {} of {} is {}, not {}", position, name, result, answer);
  return {};
}

std::string Workload::check_outputs() const {
  if (!samples_.empty()) return check_samples();
  for (size_t output = 0; output < outputs_.size(); ++output) {
    const std::vector<float> result = outputs_[output].second.download<float>();
    const std::vector<float>& answer = answer_.at(output);
    for (size_t i = 0; i < result.size(); ++i)
      if (!is_close(result[i], answer.at(i)))
        return fmt::format("element {} of {} is {}, not {}", i, outputs_[output].first, result[i], answer[i]);
  }
  return {};
}

}  // namespace tilepp::bench
