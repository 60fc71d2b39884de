#include "tests/random/census.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/fields.h"
#include "ir/function.h"
#include "ir/visit.h"
#include "tests/random/check.h"

namespace tilepp::ir {
namespace {

/// One program's features. It notes those that are absent too, so that the census lists them.
class Features {
 public:
  std::map<std::string, bool> found;

  explicit Features(const test::Trial& trial) {
    const Block& body = trial.program.function().body;
    one_of("architecture", trial.simulator.arch, {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"});
    note("variant: general", trial.general);
    for (const auto& argument : trial.arguments)
      if (const auto* tensor = std::get_if<test::RandomTensor>(&argument)) inspect(*tensor);
    inspect(body, false);
    note("host: several kernels", kernels_ > 1);
    std::vector<bool> ops(std::size(op_table));
    for_each_node(body, [&](const Expr& expr) {
      if (const auto* call = expr.as<Call>()) ops[static_cast<size_t>(call->op)] = true;
    });
    for (size_t op = 0; op < ops.size(); ++op) note(fmt::format("scalar: {}", op_table[op].name), ops[op]);
    inspect_cuda(fuzz::cuda_of(trial));
  }

 private:
  void note(const std::string& feature, bool is_present) { found[feature] |= is_present; }

  void one_of(std::string_view topic, std::string_view actual, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) note(fmt::format("{}: {}", topic, name), name == actual);
  }
  template <class Enum>
  void nth_of(std::string_view topic, Enum actual, std::initializer_list<std::string_view> names) {
    one_of(topic, names.begin()[static_cast<size_t>(actual)], names);
  }
  void memory_of(std::string_view topic, const View& view) {
    nth_of(topic, view->buffer->space, {"global", "shared", "fragment", "local"});
  }

  void inspect(const test::RandomTensor& tensor) {
    note("tensor: empty", std::ranges::count(tensor.shape, 0) > 0);
    note("tensor: misaligned", tensor.offset * width_in_bits(tensor.dtype) % 128 != 0);
    note("tensor: strided", !tensor.strides.empty());
    for (DType type = boolean; type <= u4; type = static_cast<DType>(static_cast<int>(type) + 1))
      note(fmt::format("tensor: {}", name_of(type)), tensor.dtype == type);
  }

  void inspect(const View& view) {
    for (int rank = 0; rank <= 4; ++rank) note(fmt::format("region: rank {}", rank), view->rank() == rank);
    const int64_t last = view->rank() > 0 ? as_integer(view->shape.back()).value_or(0) : 0;
    note("region: odd last extent", last > 1 && last % 2 == 1);
    note("region: run-time extent", !static_shape(view->shape));
    for (const ViewNode* level = view.get(); level->base; level = level->base.get()) {
      note("region: transposed", level->kind == ViewNode::Kind::transpose);
      note("region: view", level->kind == ViewNode::Kind::reshape);
      note("region: view as another dtype", level->dtype != level->base->dtype);
      for (const Cut& cut : level->cuts) {
        note("region: run-time offset", !as_integer(cut.start));
        note("region: step above 1", cut.size && as_integer(cut.step) > 1);
        note("region: negative step", cut.size && as_integer(cut.step).value_or(0) < 0);
        note("region: run-time step", cut.size && !as_integer(cut.step));
      }
    }
  }

  void inspect(const Kernel& kernel) {
    ++kernels_;
    nth_of("grid", kernel.grid.size() - 1, {"1 extent", "2 extents", "3 extents"});
    for (const Expr& extent : kernel.grid) note("grid: empty", as_integer(extent).value_or(1) < 1);
    note("grid: run-time", !static_shape(kernel.grid));
    note("kernel: balanced", kernel.options.balanced);
    note("kernel: persistent", kernel.options.persistent);
    note("kernel: fast math", kernel.options.fast_math);
    for (int threads = 32; threads <= 1024; threads += 32)
      note(fmt::format("threads: {:4}", threads), kernel.options.threads == threads);
  }

  void inspect_on_host(const Stmt& stmt) {
    note("host: let or variable", stmt.as<Let>());
    note("host: branch", stmt.as<If>());
    note("host: loop", stmt.as<For>() || stmt.as<Loop>());
    note("host: require", stmt.as<Require>());
    note("host: print", stmt.as<Print>());
    note("host: temporary", stmt.as<Allocate>());
    note("host: copy", stmt.as<Copy>());
    note("host: fill", stmt.as<Fill>());
    note("host: scan", stmt.as<Scan>());
    note("host: reduction", stmt.as<Reduce>());
    note("host: gemm", stmt.as<Gemm>());
    if (const auto* call = stmt.as<LibraryCall>()) note(fmt::format("host: {}", call->operation->name), true);
    if (const auto* kernel = stmt.as<Kernel>()) inspect(*kernel);
  }

  void inspect_in_kernel(const Stmt& stmt) {
    note("kernel: branch", stmt.as<If>());
    note("kernel: while", stmt.as<Loop>());
    note("kernel: break or continue", stmt.as<Exit>());
    note("kernel: require", stmt.as<Require>());
    note("kernel: print", stmt.as<Print>());
    note("kernel: layout hint", stmt.as<Annotate>());
    note("kernel: sync_threads", stmt.as<Barrier>());
    const auto* loop = stmt.as<For>();
    note("kernel: pipeline", loop && loop->stages > 1);
    note("kernel: pipeline with fewer trips than stages",
         loop && as_integer(loop->stop - loop->start).value_or(INT32_MAX) < loop->stages);
    if (const auto* node = stmt.as<Shuffle>()) nth_of("shuffle", node->mode, {"index", "up", "down", "xor"});
    if (const auto* node = stmt.as<Atomic>())
      nth_of("atomic", node->op, {"add", "max", "min", "exchange", "cas", "load", "store", "and", "or", "xor"});
    if (const auto* node = stmt.as<AtomicRegion>()) memory_of("atomics on a region in", node->destination);
    if (const auto* node = stmt.as<Copy>()) memory_of("copy to", node->destination);
    if (const auto* node = stmt.as<Gemm>()) memory_of("gemm to", node->c);
    if (const auto* node = stmt.as<Scan>()) {
      memory_of("scan from", node->sources[0]);
      if (node->combiner.kind != Combiner::Kind::custom)
        nth_of("scan", node->combiner.kind, {"sum", "prod", "max", "min"});
      note("scan: custom", node->combiner.kind == Combiner::Kind::custom);
    }
    if (const auto* node = stmt.as<Reduce>()) {
      memory_of("reduction from", node->sources[0]);
      nth_of("reduction", node->combiner.kind, {"sum", "prod", "max", "min", "absmax", "argmax", "custom"});
    }
  }

  void inspect(const Block& block, bool in_kernel) {
    const auto inspect_views = [&]<class Field>(const Field& field) {
      if constexpr (std::is_same_v<Field, View>) inspect(field);
    };
    for (const Stmt& stmt : block) {
      in_kernel ? inspect_in_kernel(stmt) : inspect_on_host(stmt);
      std::visit([&](const auto& node) { for_each_field(node, inspect_views); }, stmt->value);
      for_each_block(stmt, [&](const Block& inner) { inspect(inner, in_kernel || stmt.as<Kernel>()); });
    }
  }

  void inspect_cuda(const std::string& cuda) {
    constexpr std::pair<const char*, const char*> instructions[] = {
        {"mma.sync", "mma.sync"},          {"ldmatrix", "ldmatrix"},
        {"wgmma", "wgmma.mma_async"},      {"cp.async", "cp.async.c"},
        {"TMA load", "d.shared::cluster"}, {"TMA store", "d.global.shared::cta"},
        {"multicast", ".multicast"},       {"setmaxnreg", "setmaxnreg"},
        {"stmatrix", "stmatrix"},          {"cp.async in a ring", "cp.async.mbarrier"}};
    for (const auto& [name, text] : instructions)
      note(fmt::format("instruction: {}", name), cuda.find(text) != std::string::npos);
  }

  int kernels_ = 0;
};

}  // namespace
}  // namespace tilepp::ir

namespace tilepp::fuzz {

void count_features(const test::Trial& trial, Census& census) {
  for (const auto& [feature, is_present] : ir::Features(trial).found) census[feature] += is_present ? 1 : 0;
}

}  // namespace tilepp::fuzz
