#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace tilepp {

namespace ir {
struct Function;
}

/// Where a kernel may start while the one before it still runs, on sm_90 and later. It touches no tensor until that one
/// has ended, so results are the same.
enum class DependentLaunch : uint8_t {
  never,
  within_call,   ///< Between the kernels of one call. This is the default.
  across_calls,  ///< Also between a call and the kernels before and after it in the stream.
};

/// A finished tile program. It is immutable, and cheap to copy.
class Program {
 public:
  /// Empty, until it is assigned.
  Program() = default;
  explicit Program(std::shared_ptr<const ir::Function> function) : function_(std::move(function)) {}

  explicit operator bool() const { return function_ != nullptr; }
  const std::string& name() const;
  /// The same program, with that choice.
  Program with(DependentLaunch dependent_launch) const;
  /// The IR as text.
  std::string str() const;
  const ir::Function& function() const;

 private:
  std::shared_ptr<const ir::Function> function_;
};

}  // namespace tilepp
