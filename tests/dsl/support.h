#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <tilepp/dsl.h>

#include <functional>

#include "ir/function.h"

namespace tilepp::testing {

using Numbers = std::vector<double>;

/// A program with an i32 input `x` of shape (n) and a zeroed f64 tensor `y` of shape (m).
class DslTest : public ::testing::Test {
 protected:
  /// Traces `body` as a kernel of one block.
  void in_kernel(const std::function<void()>& body);
  /// Finishes and verifies the program.
  const ir::Function& finished();
  /// Runs it on the reference interpreter, and returns `y`.
  Numbers run(std::vector<int> input, size_t outputs);

  template <class Statement>
  std::vector<const Statement*> all_of() {
    std::vector<const Statement*> found;
    for (const ir::Stmt& stmt : statements())
      if (const auto* match = stmt.as<Statement>()) found.push_back(match);
    return found;
  }
  std::vector<ir::Stmt> statements();
  int loads();

  Builder T{"test"};
  Expr n = T.dynamic("n");
  Expr m = T.dynamic("m");
  Region x = T.input("x", {n}, i32);
  Region y = T.inout("y", {m}, f64);
  std::vector<std::string> printed;

 private:
  std::optional<Program> program_;
};

/// Expects an Error at `line` of the caller's file, whose message holds `text`.
void expect_error(const std::function<void()>& action, int line, std::string_view text, Location where = TILEPP_CALLER);

}  // namespace tilepp::testing

/// The statement stands on one line.
#define EXPECT_REFUSED(statement, text) ::tilepp::testing::expect_error([&] { statement; }, __LINE__, text)
