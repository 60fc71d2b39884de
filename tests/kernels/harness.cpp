#include "tests/kernels/harness.h"

#include <fmt/core.h>
#include <tilepp/signature.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "tests/kernels/kept_exports.h"

namespace tilepp::test {
namespace {

/// Elements on each side of a tensor that is not alone in its allocation. It keeps any dtype aligned.
constexpr index_t margin = 256;

DeviceKind chosen_device() {
  const char* name = std::getenv("TILEPP_DEVICE");
  return name && *name ? device_kind_named(name) : DeviceKind::automatic;
}

template <class E>
void write_as(const Tensor& tensor, const Array& array) {
  tensor.write(std::vector<E>(array.values.begin(), array.values.end()).data(), type_of<E>);
}

template <class E>
std::vector<Real> read_as(const Tensor& tensor) {
  const std::vector<E> values = tensor.download<E>();
  return {values.begin(), values.end()};
}

void write(const Tensor& tensor, const Array& array) {
  if (is_float(array.dtype)) return write_as<double>(tensor, array);
  array.dtype == u64 ? write_as<uint64_t>(tensor, array) : write_as<int64_t>(tensor, array);
}

std::vector<Real> read(const Tensor& tensor) {
  if (is_float(tensor.dtype())) return read_as<double>(tensor);
  return tensor.dtype() == u64 ? read_as<uint64_t>(tensor) : read_as<int64_t>(tensor);
}

bool matches(Real value, Real expected, const Tolerance& tolerance) {
  if (std::isnan(expected)) return std::isnan(value);
  if (value == expected) return !tolerance.signed_zeros || std::signbit(value) == std::signbit(expected);
  return std::isfinite(expected) &&
         std::abs(value - expected) <= tolerance.relative * std::abs(expected) + tolerance.absolute;
}

void compare(const std::vector<Real>& values, const Array& expected, const Tolerance& tolerance,
             const std::string& name) {
  std::string examples;
  int wrong = 0;
  index_t position = 0;
  for_each_index(expected.shape, [&](const Index& index) {
    if (!matches(values[position], expected[position], tolerance) && ++wrong <= 4)
      examples +=
          fmt::format("\n  {} is {:.20g}, expected {:.20g}", to_string(index), values[position], expected[position]);
    ++position;
  });
  if (wrong > 0)
    ADD_FAILURE() << fmt::format("{}: {} of {} elements are wrong{}", name, wrong, values.size(), examples);
}

/// A tensor inside a poisoned allocation.
struct Placed {
  Tensor allocation;
  Tensor tensor;

  /// Poisons the tensor too, after which nothing else should show.
  bool surroundings_are_intact() const {
    if (allocation.size() == tensor.size()) return true;
    tensor.poison();
    const std::vector<Real> now = read(allocation);
    allocation.poison();
    return std::ranges::equal(now, read(allocation), [](Real a, Real b) { return matches(a, b, {}); });
  }
};

Placed place(const Device& device, const Datum& datum, index_t offset) {
  const Array& array = datum.before ? *datum.before : *datum.after;
  if (is_packed(array.dtype)) offset += offset % 2;
  index_t reach = array.size();
  index_t first = 0;  // How far the first element is above the lowest.
  if (!datum.strides.empty() && reach > 0) {
    reach = 1;
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      const index_t span = (array.shape[axis] - 1) * datum.strides[axis];
      reach += std::abs(span);
      first += std::max<index_t>(-span, 0);
    }
  }
  const Tensor allocation = device.empty({reach + 2 * offset}, array.dtype);
  allocation.poison();
  const Tensor tensor = allocation.view(array.shape, datum.strides, first + offset);
  if (datum.before) write(tensor, *datum.before);
  return {allocation, tensor};
}

std::vector<std::string> sorted_lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  std::ranges::sort(lines);
  return lines;
}

Extents shape_or(const Extents& shape, const Array& array) {
  return shape.values.empty() ? Extents(array.shape) : shape;
}

}  // namespace

Datum in(Array values) { return {.before = std::move(values)}; }
Datum out(Array expected, Tolerance tolerance) { return {.after = std::move(expected), .tolerance = tolerance}; }
Datum inout(Array before, Array after, Tolerance tolerance) {
  return {.before = std::move(before), .after = std::move(after), .tolerance = tolerance};
}
Datum number(Number value) { return {.number = value}; }

bool on_gpu() { return chosen_device() == DeviceKind::gpu; }

std::string to_string(Memory memory) { return std::array{"global", "shared", "fragment"}[static_cast<size_t>(memory)]; }
Memory rotated(Memory memory, size_t count) { return all_memories[(static_cast<size_t>(memory) + count) % 3]; }

struct Runner::Backend {
  std::string name;
  DeviceOptions options;
  bool misaligned = false;
  bool general = false;
  std::optional<Device> device;
  std::optional<Module> module;
};

Runner::Runner(Program program, const RunOptions& options) : program_(std::move(program)) {
  if (options.compiled) keep_export(program_, options.only_arch ? options.only_arch : "");
  const auto add = [&](Backend backend) { backends_.push_back(std::make_unique<Backend>(std::move(backend))); };
  const DeviceKind chosen = chosen_device();
  if (options.reference && (chosen == DeviceKind::automatic || chosen == DeviceKind::reference))
    add({"the reference interpreter", {.kind = DeviceKind::reference}});
  if (!options.compiled || chosen == DeviceKind::reference) return;
  DeviceOptions device{.kind = on_gpu() ? DeviceKind::gpu : DeviceKind::simulator,
                       .resident_blocks = options.resident_blocks};
  if (options.only_arch && !on_gpu()) device.arch = options.only_arch;
  const std::string name = on_gpu() ? "the GPU" : "the simulator";
  for (int seed = 1; seed <= options.seeds; ++seed, ++device.seed)
    add({fmt::format("{}, seed {}", name, seed), device});
  for (const char* arch : options.other_archs) {
    if (!arch || (on_gpu() && std::string_view(arch) != "sm_80")) continue;
    add({fmt::format("{}, for {}", name, arch), device});
    backends_.back()->options.arch = arch;
  }
  if (!options.thorough && !std::getenv("TILEPP_TEST_THOROUGH")) return;
  add({.name = name + ", misaligned", .options = device, .misaligned = true});
  if (!on_gpu()) device.arch = "sm_80";
  add({.name = name + ", general variant", .options = device, .general = true});
}

Runner::~Runner() = default;

void Runner::run(Backend& backend, const std::vector<Datum>& arguments) {
  if (!backend.device) backend.device = Device::open(backend.options);
  if (!backend.module) backend.module = backend.device->compile(program_);
  // The simulator watches the ends of an allocation by itself.
  const index_t offset = backend.misaligned ? margin + 1 : on_gpu() ? margin : 0;
  std::vector<std::optional<Placed>> tensors(arguments.size());
  std::vector<Argument> passed;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].number) tensors[i] = place(*backend.device, arguments[i], offset);
    passed.push_back(tensors[i] ? Argument(tensors[i]->tensor) : Argument(*arguments[i].number));
  }
  std::vector<LaunchReport> reports;
  backend.module->launch(passed, {.general = backend.general, .report = &reports});
  backend.device->synchronize();
  std::ranges::copy_if(reports, std::back_inserter(counts_), &LaunchReport::counted);
  const auto parameters = parameters_of(program_);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Datum& datum = arguments[i];
    if (!datum.after) continue;
    const std::string name = fmt::format("argument {}, `{}`", i, parameters[i].name);
    compare(read(tensors[i]->tensor), *datum.after, datum.tolerance, name);
    EXPECT_TRUE(tensors[i]->surroundings_are_intact()) << "memory around " << name << " changed";
  }
}

void Runner::on_each_backend(const Location& where, const std::function<void(Backend&)>& body) {
  for (const auto& backend : backends_) {
    const testing::ScopedTrace trace(where.file, where.line, "on " + backend->name);
    try {
      body(*backend);
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

void Runner::check(const std::vector<Datum>& arguments, Location where) {
  on_each_backend(where, [&](Backend& backend) { run(backend, arguments); });
}

void Runner::check_printed(const std::vector<Datum>& arguments, std::vector<std::string> lines, Location where) {
  std::ranges::sort(lines);
  on_each_backend(where, [&](Backend& backend) {
    testing::internal::CaptureStdout();
    std::exception_ptr failure;
    try {
      run(backend, arguments);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    const std::string printed = testing::internal::GetCapturedStdout();
    if (failure) std::rethrow_exception(failure);
    EXPECT_EQ(sorted_lines(printed), lines);
  });
}

void Runner::check_error(const std::vector<Datum>& arguments, int line, const std::vector<std::string>& words,
                         Location where) {
  on_each_backend(where, [&](Backend& backend) {
    try {
      run(backend, arguments);
      ADD_FAILURE() << "no error";
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.where().file).ends_with(where.file)) << error.what();
      EXPECT_EQ(error.where().line, line) << error.what();
      for (const std::string& word : words)
        EXPECT_NE(error.message().find(word), std::string::npos) << "no \"" << word << "\" in: " << error.what();
    }
  });
}

Region TestProgram::given(const Array& values, std::string_view name, const Extents& shape) {
  arguments_.push_back(in(values));
  return input(name, shape_or(shape, values), values.dtype);
}

Region TestProgram::expecting(const Array& answer, std::string_view name, Tolerance tolerance, const Extents& shape) {
  arguments_.push_back(out(answer, tolerance));
  return output(name, shape_or(shape, answer), answer.dtype);
}

Region TestProgram::changing(const Array& before, const Array& after, std::string_view name, const Extents& shape) {
  arguments_.push_back(test::inout(before, after));
  return Builder::inout(name, shape_or(shape, before), before.dtype);
}

Expr TestProgram::unknown(Number value, DType dtype) {
  arguments_.push_back(number(value));
  return scalar("unknown", dtype);
}

Region TestProgram::allocate_like(const Region& tensor, Memory memory) {
  if (memory == Memory::global) return tensor;
  return memory == Memory::shared ? alloc_shared(tensor.extents(), tensor.dtype(), "tile")
                                  : alloc_fragment(tensor.extents(), tensor.dtype(), "held");
}

Region TestProgram::staged(const Region& tensor, Memory memory) {
  const Region tile = allocate_like(tensor, memory);
  if (memory != Memory::global) copy(tensor, tile);
  return tile;
}

void TestProgram::produce(const Region& tensor, Memory memory, Callback<void(const Region&)> write) {
  const Region tile = allocate_like(tensor, memory);
  write(tile);
  if (memory != Memory::global) copy(tile, tensor);
}

void TestProgram::modify(const Region& tensor, Memory memory, Callback<void(const Region&)> change) {
  produce(tensor, memory, [&](const Region& tile) {
    if (memory != Memory::global) copy(tensor, tile);
    change(tile);
  });
}

Program TestProgram::finish_with_steps() {
  if (!steps_.empty())
    for (auto block : Kernel(1, steps_options_))
      for (const auto& step : steps_) step();
  return finish();
}

void TestProgram::check(const RunOptions& options, Location where) {
  Runner(finish_with_steps(), options).check(arguments_, where);
}

std::vector<LaunchReport> TestProgram::check_and_count(bool reference, Location where) {
  Runner runner(finish_with_steps(), {.reference = reference, .other_archs = {"sm_80"}});
  runner.check(arguments_, where);
  return runner.counts();
}

void TestProgram::check_printed(std::vector<std::string> lines, Location where) {
  Runner(finish_with_steps()).check_printed(arguments_, std::move(lines), where);
}

void TestProgram::check_error(int line, const std::vector<std::string>& words, const RunOptions& options,
                              Location where) {
  Runner(finish_with_steps(), options).check_error(arguments_, line, words, where);
}

}  // namespace tilepp::test
