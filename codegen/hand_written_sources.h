#pragma once

#include "ir/stmt.h"

namespace tilepp::codegen {

/// The sources of an export's T.call_kernels. Each is kept apart from the others and from other exports, as it is when
/// compiled on its own.
class HandWrittenSources {
 public:
  /// Returns C++ for the kernel's address.
  std::string add(const ir::CallKernel& call);
  std::string str() const;

 private:
  struct Source {
    std::string text;
    std::vector<std::string> kernels;
  };
  std::vector<Source> sources_;
};

}  // namespace tilepp::codegen
