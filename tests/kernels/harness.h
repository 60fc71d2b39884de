#pragma once

// One test body, every back end. A program runs on the reference interpreter and, compiled for sm_90a, on the
// simulator. A thorough test also runs on tensors that are one element off alignment, and in the general variant for
// sm_80. Outputs are poisoned first, and the memory around each tensor must stay as it was.
//
//   TILEPP_DEVICE=gpu      runs the same tests on the GPU instead; `sim` and `reference` pick one of the usual two.
//   TILEPP_TEST_THOROUGH=1 makes every test thorough.

#include <gtest/gtest.h>
#include <tilepp/dsl.h>
#include <tilepp/runtime.h>

#include "tests/kernels/array.h"

namespace tilepp::test {

/// A result may differ from `expected` by `relative * |expected| + absolute`. NaN always equals NaN.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  bool signed_zeros = false;  ///< Whether -0.0 differs from 0.0.
};

/// One argument of a call, and what it must hold afterwards.
struct Datum {
  std::optional<Number> number;
  std::optional<Array> before;
  std::optional<Array> after;
  Tolerance tolerance = {};
  Shape strides = {};  ///< Dense if empty.
};
Datum in(Array values);
Datum out(Array expected, Tolerance tolerance = {});
Datum inout(Array before, Array after, Tolerance tolerance = {});
Datum number(Number value);

struct RunOptions {
  bool thorough = false;
  bool reference = true;    ///< Off for what it cannot run: inline PTX, hand-written kernels.
  bool compiled = true;     ///< Off for faults that only the reference interpreter can see.
  int seeds = 1;            ///< The number of schedules that the simulator tries.
  int resident_blocks = 0;  ///< As in DeviceOptions.
  /// Also compiles for these. Of them, a GPU runs only sm_80's code, which any can.
  std::array<const char*, 3> other_archs = {};
  const char* only_arch = nullptr;  ///< If set, the simulator runs this one instead of sm_90a.
};
inline constexpr RunOptions thorough{.thorough = true};

bool on_gpu();

enum class Memory : uint8_t { global, shared, fragment };
inline constexpr Memory all_memories[] = {Memory::global, Memory::shared, Memory::fragment};
std::string to_string(Memory memory);
/// The memory `count` places later in `all_memories`, around the end.
Memory rotated(Memory memory, size_t count = 1);

/// For INSTANTIATE_TEST_SUITE_P, over dtypes or over anything with a `name`.
inline constexpr auto by_name = [](const auto& info) {
  if constexpr (requires { info.param.name; }) {
    return std::string(info.param.name);
  } else {
    return std::string(name_of(info.param));
  }
};

/// A program, compiled once for each back end. Failures are GoogleTest's.
class Runner {
 public:
  explicit Runner(Program program, const RunOptions& options = {});
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  void check(const std::vector<Datum>& arguments, Location where = TILEPP_CALLER);
  /// Also checks the lines that it prints, in any order.
  void check_printed(const std::vector<Datum>& arguments, std::vector<std::string> lines,
                     Location where = TILEPP_CALLER);
  /// Compiling or running must throw an Error at `line` of the caller's file, whose message holds each of `words`.
  void check_error(const std::vector<Datum>& arguments, int line, const std::vector<std::string>& words,
                   Location where = TILEPP_CALLER);

  /// Of every launch so far that the simulator counted.
  const std::vector<LaunchReport>& counts() const { return counts_; }

 private:
  struct Backend;

  void run(Backend& backend, const std::vector<Datum>& arguments);
  void on_each_backend(const Location& where, const std::function<void(Backend&)>& body);

  Program program_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::vector<LaunchReport> counts_;
};

/// A Builder whose parameters come with their data, for programs that are called once. An empty `shape` is the array's.
class TestProgram : public Builder {
 public:
  /// `steps_options` are those of the kernel that holds the steps.
  explicit TestProgram(const KernelOptions& steps_options = {}) : Builder("test"), steps_options_(steps_options) {}

  Region given(const Array& values, std::string_view name = "x", const Extents& shape = {});
  Region expecting(const Array& answer, std::string_view name = "y", Tolerance tolerance = {},
                   const Extents& shape = {});
  Region changing(const Array& before, const Array& after, std::string_view name = "y", const Extents& shape = {});
  /// A scalar parameter: a number that the compiler cannot know.
  Expr unknown(Number value, DType dtype = i64);

  /// Steps are traced last, in order, into one kernel of one block, so that many cases cost one compilation.
  void add_step(std::function<void()> step) { steps_.push_back(std::move(step)); }

  // These move a tensor of static shape through a tile in `memory`, unless that is global.

  Region staged(const Region& tensor, Memory memory);
  void produce(const Region& tensor, Memory memory, Callback<void(const Region&)> write);
  void modify(const Region& tensor, Memory memory, Callback<void(const Region&)> change);

  void check(const RunOptions& options = {}, Location where = TILEPP_CALLER);
  /// Also returns the simulator's counts, for sm_90a and for sm_80.
  std::vector<LaunchReport> check_and_count(bool reference = true, Location where = TILEPP_CALLER);
  void check_printed(std::vector<std::string> lines, Location where = TILEPP_CALLER);
  void check_error(int line, const std::vector<std::string>& words, const RunOptions& options = {},
                   Location where = TILEPP_CALLER);

 private:
  Region allocate_like(const Region& tensor, Memory memory);
  Program finish_with_steps();

  KernelOptions steps_options_;
  std::vector<Datum> arguments_;
  std::vector<std::function<void()>> steps_;
};

}  // namespace tilepp::test
