#pragma once

#include <memory>
#include <string>

namespace tilepp {

namespace ir {
struct Function;
}

/// A finished tile program. It is immutable, and cheap to copy.
class Program {
 public:
  explicit Program(std::shared_ptr<const ir::Function> function) : function_(std::move(function)) {}

  const std::string& name() const;
  /// The IR as text.
  std::string str() const;
  const ir::Function& function() const { return *function_; }

 private:
  std::shared_ptr<const ir::Function> function_;
};

}  // namespace tilepp
