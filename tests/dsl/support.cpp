#include "tests/dsl/support.h"

#include "ir/interpreter.h"
#include "ir/verifier.h"
#include "ir/visit.h"

namespace tilepp::testing {

void DslTest::in_kernel(const std::function<void()>& body) {
  for (auto block : T.Kernel(1, {.threads = 32})) body();
}

const ir::Function& DslTest::finished() {
  if (!program_) {
    program_ = T.finish();
    ir::verify(program_->function());
  }
  return program_->function();
}

Numbers DslTest::run(std::vector<int> input, size_t outputs) {
  const ir::Function& function = finished();
  Numbers output(outputs);
  ir::InterpreterArguments arguments;
  arguments.values[function.dims[0]] = ir::Scalar::from_integer(std::ssize(input));
  arguments.values[function.dims[1]] = ir::Scalar::from_integer(std::ssize(output));
  arguments.tensors[function.parameters[0].tensor] = input.data();
  arguments.tensors[function.parameters[1].tensor] = output.data();
  ir::interpret(function, arguments, {.print = [&](std::string_view line) { printed.emplace_back(line); }});
  return output;
}

std::vector<ir::Stmt> DslTest::statements() {
  std::vector<ir::Stmt> found;
  ir::for_each_stmt(finished().body, [&](const ir::Stmt& stmt) { found.push_back(stmt); });
  return found;
}

int DslTest::loads() {
  int count = 0;
  ir::for_each_node(finished().body, [&](const ir::Expr& node) { count += node.as<ir::Load>() != nullptr; });
  return count;
}

void expect_error(const std::function<void()>& action, int line, std::string_view text, Location where) {
  const ::testing::ScopedTrace trace(where.file, where.line, text);
  try {
    action();
    ADD_FAILURE() << "no error was thrown";
  } catch (const Error& error) {
    EXPECT_THAT(error.message(), ::testing::HasSubstr(std::string(text)));
    EXPECT_STREQ(error.where().file, where.file);
    EXPECT_EQ(error.where().line, line);
  }
}

}  // namespace tilepp::testing
