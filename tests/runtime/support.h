#pragma once

#include <gmock/gmock.h>
#include <tilepp/tilepp.h>

#include <cstdlib>
#include <numeric>

namespace tilepp::test {

using testing::ElementsAre;
using testing::HasSubstr;

inline Device simulator(DeviceOptions options = {}) {
  options.kind = DeviceKind::simulator;
  return Device::open(options);
}

/// The GPU if TILEPP_DEVICE says so, else the simulator.
inline Device compiling_device(DeviceOptions options = {}) {
  const char* kind = std::getenv("TILEPP_DEVICE");
  options.kind = kind && std::string_view(kind) == "gpu" ? DeviceKind::gpu : DeviceKind::simulator;
  return Device::open(options);
}

inline std::vector<Device> both_devices(DeviceOptions options = {}) {
  options.kind = DeviceKind::reference;
  return {compiling_device(options), Device::open(options)};
}

template <class E = float>
std::vector<E> counting(size_t count, E first = 0) {
  std::vector<E> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// `action` must throw an Error whose message holds each of `words`, at `line` unless that is 0.
inline void expect_error(const std::function<void()>& action, const std::vector<std::string>& words, int line,
                         Location caller = std::source_location::current()) {
  SCOPED_TRACE(to_string(caller));
  try {
    action();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    for (const std::string& word : words) EXPECT_THAT(error.message(), HasSubstr(word));
    if (line == 0) return;
    EXPECT_EQ(error.where().line, line) << error.what();
    EXPECT_THAT(error.where().file,
                testing::EndsWith(std::string(caller.file).substr(std::string(caller.file).rfind('/'))));
  }
}

/// y = x + amount.
inline Program add_amount(const TensorOptions& options = {}) {
  Builder T("add_amount");
  auto rows = T.dynamic("rows");
  auto x = T.input("x", {rows, 4}, f32, options);
  auto y = T.output("y", {rows, 4}, f32, options);
  auto amount = T.scalar("amount", i8);
  for (auto row : T.Kernel(rows, {.threads = 32}))
    for (auto i : T.Parallel(4)) y(row, i) = x(row, i) + amount;
  return T.finish();
}

/// y = x reversed, plus one, by way of a temporary.
inline Program reverse_through_temporary() {
  Builder T("reverse");
  auto n = T.dynamic("n");
  auto x = T.input("x", {n}, i32);
  auto y = T.output("y", {n}, i32);
  auto staged = T.alloc_global({n}, i32, "staged");
  for (auto i : T.Kernel(n, {.threads = 32})) staged(n - 1 - i) = x(i);
  for (auto i : T.Kernel(n, {.threads = 32})) y(i) = staged(i) + 1;
  return T.finish();
}

/// Sets a variable of the environment for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace tilepp::test
