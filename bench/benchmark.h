#pragma once

// A kernel benchmark: a program, its data and its right answer, and the peers that do the same work.

#include <tilepp/signature.h>
#include <tilepp/tune.h>

#include <future>

#include "bench/cub_peers.h"

namespace tilepp::bench {

/// One vector for each input tensor, or for each output, in the order of the parameters.
using Arrays = std::vector<std::vector<float>>;

/// One way to build the program.
struct Tuning {
  std::string label;
  std::function<Program()> program;

  friend std::ostream& operator<<(std::ostream& out, const Tuning& tuning) { return out << tuning.label; }
};
/// The label of the program as it stands.
inline constexpr const char* default_tuning = "default";

struct Benchmark {
  std::string name;
  /// Picks the function of that name in kit/torch_peers.py or kit/model_peers.py, which gets the inputs and `axis`.
  std::string operation;
  int axis = -1;
  std::map<std::string, index_t> keywords;  ///< Further arguments of that function.
  /// The default, and then what --sweep tries in its place.
  std::vector<Tuning> tunings;
  /// Where in the source the default is set. Benchmarks that share it have the same tunings.
  std::string default_in;
  /// Of the input tensors, by name. The outputs' follow from the program.
  std::map<std::string, Shape> shapes;
  std::map<std::string, Number> scalars;
  /// Makes an input's element from a random number in [0, 1).
  float (*element)(float) = [](float random) { return 2 * random - 1; };
  /// In its place for the inputs of these names. Each also gets the element's row-major position.
  std::map<std::string, std::function<float(float random, index_t position)>> elements;
  std::function<Arrays(Arrays inputs)> answer;  ///< It may reuse their memory.
  /// A result may be off by `relative * |answer| + absolute`.
  double relative = 0;
  double absolute = 0;
  CubPeer cub = nullptr;

  // The rest is for a matrix kernel, whose outputs are too costly to work out whole.
  double flops = 0;  ///< 0 if memory bounds it.
  int samples = 0;   ///< Of each output.
  std::function<double(const Arrays& inputs, size_t output, index_t position)> element_answer;
  /// The program with changes to its tiling, such as "n=128 stages=3".
  std::function<Program(const std::string& changes)> with;

  void add_tuning(const std::string& changes) {
    tunings.push_back({changes, [build = with, changes] { return build(changes); }});
  }
};

/// `small` tensors suit the simulator.
std::vector<Benchmark> tile_benchmarks(bool small);
std::vector<Benchmark> device_benchmarks(bool small);
std::vector<Benchmark> matrix_benchmarks(bool small);
std::vector<Benchmark> model_benchmarks(bool small);
std::vector<Benchmark> host_gemm_benchmarks(bool small);

/// A benchmark's tensors on a device, with random inputs. Their answer is worked out in the background.
class Workload {
 public:
  Workload(const Benchmark& benchmark, const Device& device);
  Workload(const Workload&) = delete;

  const std::vector<Argument>& arguments() const { return arguments_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }
  /// Of all the tensors: the least that a kernel must move.
  uint64_t bytes() const;
  /// Empty if the benchmark has only `element_answer`.
  const NamedTensors& answer() const;
  void poison_outputs() const;
  /// Describes the first wrong element; empty if there is none.
  std::string check_outputs() const;

 private:
  struct Answer;

  std::shared_ptr<const Answer> work_out_answer(Arrays inputs) const;
  std::string check_output(const std::string& name, const Tensor& tensor) const;

  const Benchmark& benchmark_;
  std::vector<Tensor> tensors_;
  std::vector<Argument> arguments_;
  std::vector<std::pair<std::string, Tensor>> outputs_;
  std::shared_future<std::shared_ptr<const Answer>> answer_;
};

}  // namespace tilepp::bench
